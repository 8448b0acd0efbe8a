#include "gpu/slot_table.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn::gpu {

std::optional<std::size_t> SlotTable::find(const Buffer* memory) const {
  const auto found = by_address_.find(memory);
  if (found == by_address_.end() || slots_[found->second].owner.expired()) {
    return std::nullopt;
  }
  return found->second;
}

void SlotTable::begin_round() {
  ++round_;
  first_used_ = capacity_;
  end_used_ = 0;
}

void SlotTable::use(std::size_t slot) {
  slots_[slot].last_round = round_;
  first_used_ = std::min(first_used_, slot);
  end_used_ = std::max(end_used_, slot + 1);
}

std::size_t SlotTable::victim() {
  auto chosen = std::ranges::find_if(
      slots_, [&](const Slot& slot) { return slot.owner.expired() && slot.last_round < round_; });
  if (chosen == slots_.end() && slots_.size() < capacity_) {
    chosen = slots_.emplace(slots_.end());
  } else if (chosen == slots_.end()) {
    chosen = std::ranges::min_element(slots_, {}, &Slot::last_round);
    ensure(chosen->last_round < round_, "a part fits in its slots");
  }
  return static_cast<std::size_t>(chosen - slots_.begin());
}

void SlotTable::assign(std::size_t slot, const PageRef& owner) {
  by_address_.erase(slots_[slot].address);
  slots_[slot] = {};
  if (!owner) {
    return;
  }
  const auto [entry, added] = by_address_.try_emplace(owner.get(), slot);
  if (!added) {
    slots_[entry->second] = {};
    entry->second = slot;
  }
  slots_[slot] = {owner, owner.get()};
  use(slot);
}

SlotRange SlotTable::range() const {
  if (end_used_ == 0) {
    return {};
  }
  const std::size_t first = first_used_ / kSlotGranule * kSlotGranule;
  const std::size_t granule = std::max(kSlotGranule, std::bit_floor(end_used_ - first) / 16);
  const std::size_t count = std::min(capacity_, round_up(end_used_ - first, granule));
  return {std::min(first, capacity_ - count), count};
}

}  // namespace cairn::gpu
