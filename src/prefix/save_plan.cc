#include "prefix/save_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "prefix/prefix_options.h"

namespace cairn {
namespace {

// A guess must spare at least this many tokens to be worth a state.
constexpr std::size_t kLeastGuess = 128;
// Paths and dates change inside system prompts, which every conversation reads, so those get more
// checkpoints than their length calls for.
constexpr std::size_t kSystemCheckpoints = 16;
constexpr std::size_t kLeastSystemSpacing = 1024;

}  // namespace

void SavePlan::add_prompt(std::size_t prompt_tokens, std::size_t resumed, const StateHints& hints,
                          std::optional<std::size_t> junction) {
  const auto lies_ahead = [&](std::optional<std::size_t> length) {
    return length && *length > resumed && *length < prompt_tokens;
  };
  if (lies_ahead(hints.boundary)) {
    add({*hints.boundary, StateRole::kBoundary, SavePurpose::kHint});
    system_tokens_ = *hints.boundary;
  }
  if (lies_ahead(hints.turn_end)) {
    add({*hints.turn_end, StateRole::kOrdinary, SavePurpose::kHint});
  }
  if (lies_ahead(junction)) {
    add_junction(*junction, resumed);
  }
  for (const std::size_t length : hints.inner) {
    if (lies_ahead(length) && length >= std::max(resumed, planned_up_to(length)) + kLeastGuess) {
      add({length, StateRole::kHint, SavePurpose::kHint});
    }
  }
  // The last token is always read, since its logits are not kept. A retry can make do with the end
  // of the turn if that is near.
  if (const std::size_t length = prompt_tokens - 1; lies_ahead(length) && !trunk_) {
    const bool is_spare =
        hints.turn_end && *hints.turn_end <= length && length <= *hints.turn_end + kNearTokens;
    add({length, is_spare ? StateRole::kHint : StateRole::kOrdinary, SavePurpose::kReplay});
  }
}

void SavePlan::end_at_trunk(std::size_t length) {
  trunk_ = length;
  add({length, StateRole::kOrdinary, SavePurpose::kJunction});
}

std::size_t SavePlan::add_junction(std::size_t length, std::size_t reached) {
  const std::size_t planned = planned_up_to(length);
  const std::size_t chosen =
      planned > reached && length <= planned + kNearTokens ? planned : length;
  add({chosen, StateRole::kOrdinary, SavePurpose::kJunction});
  return chosen;
}

void SavePlan::add(PlannedSave save) {
  const auto place = std::ranges::lower_bound(saves_, save.length, {}, &PlannedSave::length);
  if (place == saves_.end() || place->length != save.length) {
    saves_.insert(place, save);
  } else if (save.role > place->role) {
    *place = save;
  }
}

std::size_t SavePlan::planned_up_to(std::size_t length) const {
  const auto beyond = std::ranges::upper_bound(saves_, length, {}, &PlannedSave::length);
  return beyond == saves_.begin() ? 0 : std::prev(beyond)->length;
}

std::size_t SavePlan::next_checkpoint(std::size_t length) const {
  const std::size_t spacing = std::max(kLeastSystemSpacing, system_tokens_ / kSystemCheckpoints);
  const std::size_t in_system = round_up(length + 1, std::min(spacing, checkpoint_tokens_));
  return in_system + kLeastGuess <= system_tokens_ ? in_system
                                                   : round_up(length + 1, checkpoint_tokens_);
}

std::vector<PlannedSave> SavePlan::due(std::size_t from, std::size_t to) const {
  to = std::min(to, trunk_.value_or(to));
  std::vector<PlannedSave> saves;
  std::ranges::copy_if(saves_, std::back_inserter(saves), [&](const PlannedSave& save) {
    return save.length > from && save.length <= to;
  });
  if (checkpoint_tokens_ == 0) {
    return saves;
  }
  for (std::size_t length = next_checkpoint(from); length <= to; length = next_checkpoint(length)) {
    if (length >= planned_up_to(length) + std::min(kLeastGuess, checkpoint_tokens_)) {
      saves.push_back({length, StateRole::kCheckpoint, SavePurpose::kCheckpoint});
    }
  }
  std::ranges::sort(saves, {}, &PlannedSave::length);
  return saves;
}

}  // namespace cairn
