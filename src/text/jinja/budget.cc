#include "text/jinja/budget.h"

namespace cairn::jinja {
namespace {

thread_local Budget* active_budget = nullptr;

}  // namespace

Budget::Budget() {
  ensure(active_budget == nullptr, "one rendering at a time on a thread");
  active_budget = this;
}

Budget::~Budget() {
  active_budget = nullptr;
}

void spend(std::size_t steps) {
  if (active_budget == nullptr) {
    return;
  }
  if (steps > kMaxSteps - active_budget->steps_) {
    reject("rendering takes more than {} steps", kMaxSteps);
  }
  active_budget->steps_ += steps;
}

Reservation::Reservation() : budget_(active_budget) {}

Reservation::~Reservation() {
  if (budget_ != nullptr) {
    budget_->bytes_ -= bytes_;
  }
}

void Reservation::resize(std::size_t bytes) {
  if (budget_ == nullptr) {
    return;
  }
  const std::size_t others = budget_->bytes_ - bytes_;
  if (bytes > kMaxMemoryBytes - others) {
    reject("rendering takes more than {} MiB of memory", kMaxMemoryBytes >> 20);
  }
  budget_->bytes_ = others + bytes;
  bytes_ = bytes;
}

Descent::Descent(int& depth, int limit) : depth_(depth) {
  if (depth_ >= limit) {
    reject("nested more than {} levels deep", limit);
  }
  ++depth_;
}

}  // namespace cairn::jinja
