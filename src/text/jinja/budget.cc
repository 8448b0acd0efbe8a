#include "text/jinja/budget.h"

namespace cairn::jinja {
namespace {

thread_local Budget* active_budget = nullptr;

}  // namespace

Budget::Budget(std::size_t most_steps, std::size_t most_bytes)
    : most_steps_(most_steps), most_bytes_(most_bytes) {
  ensure(active_budget == nullptr, "one budget at a time on a thread");
  active_budget = this;
}

Budget::~Budget() {
  active_budget = nullptr;
}

Budget* Budget::active() {
  return active_budget;
}

void Budget::take_bytes(std::size_t bytes) {
  if (bytes > most_bytes_ - bytes_) {
    reject("rendering takes more than {} MiB of memory", most_bytes_ >> 20);
  }
  bytes_ += bytes;
}

void spend(std::size_t steps) {
  if (active_budget == nullptr) {
    return;
  }
  if (steps > active_budget->most_steps_ - active_budget->steps_) {
    reject("rendering takes more than {} steps", active_budget->most_steps_);
  }
  active_budget->steps_ += steps;
}

Reservation::Reservation() : budget_(active_budget) {}

Reservation::~Reservation() {
  if (budget_ != nullptr) {
    budget_->return_bytes(bytes_);
  }
}

void Reservation::resize(std::size_t bytes) {
  if (budget_ == nullptr) {
    return;
  }
  if (bytes > bytes_) {
    budget_->take_bytes(bytes - bytes_);
  } else {
    budget_->return_bytes(bytes_ - bytes);
  }
  bytes_ = bytes;
}

Descent::Descent() : Descent(active_budget->depth_, kMaxDepth) {}

Descent::Descent(int& depth, int limit) : depth_(depth) {
  if (depth_ >= limit) {
    reject("nested more than {} levels deep", limit);
  }
  ++depth_;
}

}  // namespace cairn::jinja
