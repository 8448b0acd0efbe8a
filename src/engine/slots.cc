#include "engine/slots.h"

#include <algorithm>
#include <utility>

namespace cairn {

std::size_t Slots::occupy(std::optional<std::size_t> wanted) {
  const auto idlest = std::ranges::min_element(slots_, {}, &Slot::users);
  const std::size_t slot =
      wanted.value_or(static_cast<std::size_t>(idlest - slots_.begin())) % slots_.size();
  ++slots_[slot].users;
  return slot;
}

void Slots::vacate(std::size_t slot, const std::string& salt, std::span<const Token> tokens) {
  Slot& used = slots_[slot];
  --used.users;
  // So that a failure cannot leave one salt's tokens under another.
  used.tokens.clear();
  used.salt = salt;
  used.tokens.assign(tokens.begin(), tokens.end());
}

std::vector<SlotStatus> Slots::status() const {
  std::vector<SlotStatus> all;
  all.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    all.push_back({slot.users > 0, slot.tokens.size()});
  }
  return all;
}

Slots::Slot& Slots::at(std::size_t slot) {
  if (slot >= slots_.size()) {
    fail(ErrorCode::kInvalidArgument, "there is no slot {}; they run from 0 to {}", slot,
         slots_.size() - 1);
  }
  return slots_[slot];
}

SavedSlot Slots::save(std::size_t slot) {
  const Slot& source = at(slot);
  SavedSlot saved{source.salt, source.tokens,
                  tiers_->memory().states_along(source.salt, source.tokens)};
  // Each takes a recurrent state's room in the file, so the spare ones stay behind.
  const std::size_t longest = saved.states.empty() ? 0 : saved.states.back().state.length();
  std::erase_if(saved.states, [&](const SavedState& kept) {
    return kept.role < StateRole::kOrdinary && kept.state.length() < longest;
  });
  return saved;
}

std::size_t Slots::restore(std::size_t slot, SavedSlot saved) {
  Slot& target = at(slot);
  for (SavedState& kept : saved.states) {
    tiers_->save(saved.salt, std::move(kept.state), std::max(kept.role, StateRole::kOrdinary));
  }
  const std::size_t resumable = tiers_->memory().find(saved.salt, saved.tokens).state.length();
  // Last, so that a restore that fails leaves the slot as it was.
  target.salt = std::move(saved.salt);
  target.tokens = std::move(saved.tokens);
  return resumable;
}

std::size_t Slots::erase(std::size_t slot) {
  Slot& target = at(slot);
  tiers_->memory().erase_along(target.salt, target.tokens);
  return std::exchange(target.tokens, {}).size();
}

}  // namespace cairn
