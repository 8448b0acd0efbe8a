#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "gpu/part.h"
#include "kv/page_pool.h"

namespace cairn::gpu {

// Says which page or recurrent state each of a device's slots stands for. It keeps none alive. A
// pool reuses its buffers, but each use has a handle of its own, whose end frees the slot.
class SlotTable {
 public:
  struct Slot {
    std::weak_ptr<const Buffer> owner;
    const Buffer* address = nullptr;
    std::size_t last_round = 0;
    std::size_t tokens = 0;  // Of a page: that many first ones equal the host's.
    bool is_newer = false;   // Of a recurrent state: the host's is out of date.
  };

  explicit SlotTable(std::size_t capacity) : capacity_(capacity) {}

  std::size_t capacity() const { return capacity_; }
  Slot& operator[](std::size_t slot) { return slots_[slot]; }
  // Those that have ever been used.
  std::size_t size() const { return slots_.size(); }

  std::optional<std::size_t> find(const Buffer* memory) const;
  // Lets go of the slots that were used so far.
  void begin_round();
  // Keeps it from victim() for this round.
  void use(std::size_t slot);
  // The first free slot, or else the one unused for longest.
  std::size_t victim();
  // Takes both from what they had. `owner` may be null.
  void assign(std::size_t slot, const PageRef& owner);
  // Covers this round's slots, padded so that it changes rarely. It is empty if there are none.
  SlotRange range() const;

 private:
  std::size_t capacity_;
  std::vector<Slot> slots_;
  std::unordered_map<const Buffer*, std::size_t> by_address_;
  std::size_t round_ = 1;
  std::size_t first_used_ = 0;
  std::size_t end_used_ = 0;
};

// Ranges start and end at multiples of it. Flash attention wants 256 keys at a time.
inline constexpr std::size_t kSlotGranule = 2;

}  // namespace cairn::gpu
