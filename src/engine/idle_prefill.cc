#include "engine/idle_prefill.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace cairn {
namespace {

constexpr std::size_t kMostWishes = 8;

}  // namespace

void IdlePrefill::add(Wish wish) {
  give_way();
  wishes_.push_front(std::move(wish));
  wishes_.resize(std::min(wishes_.size(), kMostWishes));
}

void IdlePrefill::step() {
  const Wish& wish = wishes_.front();
  try {
    if ((has_progress_ || resume(wish)) && read_more(wish)) {
      return;
    }
  } catch (const std::exception& error) {
    spdlog::debug("dropped an idle prefill: {}", error.what());
  }
  give_way();
  wishes_.pop_front();
}

void IdlePrefill::give_way() {
  SequenceState state = std::exchange(state_, {});
  if (!std::exchange(has_progress_, false)) {
    return;
  }
  try {
    const std::string& salt = wishes_.front().salt;
    PrefixCache& cache = tiers_->memory();
    // The conversation owns it, and so retires it in time like its other states.
    const std::shared_ptr<Turn> turn = cache.last_turn_along(salt, state.tokens());
    cache.publish(salt, std::move(state), StateRole::kCheckpoint, turn);
  } catch (const std::exception& error) {
    spdlog::debug("lost an idle prefill: {}", error.what());
  }
}

void IdlePrefill::clear() {
  state_ = {};
  has_progress_ = false;
  wishes_.clear();
}

// Returns whether the wish is worth any work.
bool IdlePrefill::resume(const Wish& wish) {
  Lookup found = tiers_->memory().find(wish.salt, wish.tokens);
  const std::size_t length = wish.tokens.size();
  // If the cache knows the whole path, a request has already gone along it.
  if (found.common == length || length <= found.state.length() + kNearTokens ||
      pool_->layout().sequence_bytes(length) > tiers_->memory().capacity_bytes()) {
    return false;
  }
  state_ = std::move(found.state);
  return true;
}

// Returns whether tokens remain.
bool IdlePrefill::read_more(const Wish& wish) {
  const auto pending = std::span(wish.tokens).subspan(state_.length());
  const auto rows = pending.first(std::min(pending.size(), step_rows_));
  Step step(*pool_);
  tiers_->with_room(StateRole::kCheckpoint, [&] { step.add(state_, rows, Logits::kNone); });
  backend_->run(std::move(step));
  has_progress_ = true;
  tokens_read_ += rows.size();
  return rows.size() < pending.size();
}

}  // namespace cairn
