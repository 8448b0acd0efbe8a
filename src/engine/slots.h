#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/engine_status.h"
#include "prefix/saved_slot.h"
#include "prefix/state_tiers.h"

namespace cairn {

// llama.cpp's slots, as names for sequences in the prefix cache: each remembers the tokens of the
// last request that ran under its number. A number out of range throws kInvalidArgument.
class Slots {
 public:
  // `tiers` must outlive it.
  Slots(std::size_t count, StateTiers& tiers) : slots_(count), tiers_(&tiers) {}

  // Returns the slot that a request runs under: `wanted`, wrapped round, or the first idle one.
  std::size_t occupy(std::optional<std::size_t> wanted);
  void vacate(std::size_t slot, const std::string& salt, std::span<const Token> tokens);
  std::vector<SlotStatus> status() const;

  // With the states that a next turn could resume from, as far as memory still has them.
  SavedSlot save(std::size_t slot);
  // Returns how many of its tokens a request can now resume after.
  std::size_t restore(std::size_t slot, SavedSlot saved);
  // Returns how many tokens it had.
  std::size_t erase(std::size_t slot);

 private:
  struct Slot {
    std::size_t users = 0;
    std::string salt;
    std::vector<Token> tokens;
  };

  Slot& at(std::size_t slot);

  std::vector<Slot> slots_;
  StateTiers* tiers_;
};

}  // namespace cairn
