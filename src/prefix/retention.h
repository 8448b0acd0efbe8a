#pragma once

#include <cstddef>
#include <cstdint>
#include <list>

#include "prefix/prefix_entry.h"

namespace cairn {

// Owns the entries, and knows which goes next: checkpoints, then hints and ordinary states by one
// recency clock, then boundaries. Each list has its oldest entry first. Stale states go before all
// of these while they are the majority, or a full cache would never keep a checkpoint again.
class Retention {
 public:
  using Entries = std::list<PrefixEntry>;

  // `layout` must outlive it.
  Retention(const CacheLayout& layout, std::size_t most_boundaries)
      : layout_(&layout), most_boundaries_(most_boundaries) {}

  // Its clock counts requests.
  void tick() { ++now_; }

  // These three are for entries without a state.
  PrefixEntry& add();
  void erase(PrefixEntry& entry) { remembered_.erase(entry.place); }
  void refresh(PrefixEntry& entry) {
    remembered_.splice(remembered_.end(), remembered_, entry.place);
  }

  // Gives a state to an entry without one, and takes it away again.
  void keep(PrefixEntry& entry, SequenceState state, StateRole role);
  SequenceState release(PrefixEntry& entry);
  // Makes an entry with a state the newest of `role`. A hint becomes the oldest instead, and a
  // boundary too many demotes the least recent.
  void assign(PrefixEntry& entry, StateRole role);
  // Makes it a boundary, unless that would demote one that a hint declared.
  void promote(PrefixEntry& entry);

  // The state that should make room for one of `role`, other than `spared`. Stale states apart,
  // checkpoints displace only checkpoints, and hints no boundary. Null if there is none.
  PrefixEntry* victim(StateRole role, const PrefixEntry* spared);

  Entries& remembered() { return remembered_; }
  Entries& checkpoints() { return checkpoints_; }
  Entries& recent() { return recent_; }
  Entries& boundaries() { return boundaries_; }
  std::size_t state_count() const {
    return checkpoints_.size() + recent_.size() + boundaries_.size();
  }
  std::size_t checkpoint_count() const { return checkpoints_.size(); }
  std::size_t boundary_count() const { return boundaries_.size(); }
  std::size_t most_boundaries() const { return most_boundaries_; }
  std::size_t promotions() const { return promotions_; }
  std::size_t demotions() const { return demotions_; }
  // What the checkpoints hold beside the records that later states share.
  std::size_t checkpoint_bytes() const { return checkpoint_bytes_; }

 private:
  Entries& list_of(StateRole role);
  void leave_role(const PrefixEntry& entry);
  void enter_role(PrefixEntry& entry, StateRole role, Entries& from);
  void demote(PrefixEntry& boundary);
  bool is_stale(const PrefixEntry& entry) const;
  bool is_mostly_stale() const;

  const CacheLayout* layout_;
  std::uint64_t now_ = 0;
  std::size_t most_boundaries_;
  Entries remembered_;
  Entries checkpoints_;
  Entries recent_;
  Entries boundaries_;
  std::size_t promotions_ = 0;
  std::size_t demotions_ = 0;
  std::size_t checkpoint_bytes_ = 0;
};

}  // namespace cairn
