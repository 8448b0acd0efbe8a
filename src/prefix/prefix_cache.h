#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "prefix/cache_report.h"
#include "prefix/held_memory.h"
#include "prefix/prefix_counters.h"
#include "prefix/retention.h"
#include "prefix/saved_slot.h"

namespace cairn {

// What the cache has for a sequence of tokens. Lengths are in tokens.
struct Lookup {
  SequenceState state;  // The longest that is a prefix of them; it may be empty.
  CacheSource source = CacheSource::kNone;
  std::size_t common = 0;     // With any sequence that the cache remembers.
  std::size_t abandoned = 0;  // How far the last prompt along that path went on.
  std::size_t evicted = 0;    // The longest state that would have served and is gone.
  bool at_fork = false;       // Earlier sequences part from each other at `common` too.
};

// The states in memory that requests can resume from, and the paths of recent requests. It holds
// pages only through states, and belongs to one thread at a time.
class PrefixCache {
 public:
  // Receives an entry just before it loses its state to eviction.
  using OnEviction = std::function<void(const PrefixEntry&)>;

  // `layout` must outlive it.
  PrefixCache(const CacheLayout& layout, std::size_t capacity_bytes, std::size_t most_boundaries,
              OnEviction on_eviction = {});

  std::size_t capacity_bytes() const { return capacity_bytes_; }
  const TokenTree& tree() const { return tree_; }

  // Changes nothing, and takes time in proportion to `tokens`.
  Lookup find(const std::string& salt, std::span<const Token> tokens) const;
  // A state that shares as many first tokens with `tokens` as any does; it may be empty.
  SequenceState nearest(const std::string& salt, std::span<const Token> tokens) const;
  // The last request of the conversation that a prompt of `tokens` would continue, or null.
  std::shared_ptr<Turn> last_turn_along(const std::string& salt,
                                        std::span<const Token> tokens) const;

  // Records a request that resumes after `resumed` tokens. That state becomes recent, and those
  // that its conversation has left behind become checkpoints. A later prompt that contains its
  // first `turn_end` tokens continues its conversation.
  std::shared_ptr<Turn> begin_turn(const std::string& salt, std::span<const Token> prompt,
                                   std::size_t resumed, std::size_t turn_end);
  // Keeps `state`, evicting what its role may displace, or else returns false. A state that is
  // already there can only gain in role. `turn` is null for one that no conversation owns.
  bool publish(const std::string& salt, SequenceState state, StateRole role,
               const std::shared_ptr<Turn>& turn = nullptr);
  // Makes a state that is already there a boundary.
  void declare_boundary(const std::string& salt, std::span<const Token> tokens);
  // Evicts the first state that one of `role` may displace. Returns whether there was one.
  bool evict_for(StateRole role);
  // Charges each state for the memory that it alone holds, and evicts those whose rent since their
  // last use exceeds the tokens that they save. Returns how many.
  std::size_t charge_rent(double tokens_per_byte);

  // The states along `tokens`, the shortest first.
  std::vector<SavedState> states_along(const std::string& salt,
                                       std::span<const Token> tokens) const;
  // Forgets the conversation that ends with `tokens`, except for states that others have reused.
  void erase_along(const std::string& salt, std::span<const Token> tokens);
  // Visits the hints and ordinary states from the oldest on, and then the boundaries.
  void for_each_lasting(const std::function<void(PrefixEntry&)>& visit);

  // Fills in what it knows.
  void count(PrefixCounters& counters) const;

 private:
  std::vector<PrefixEntry*> entries_along(const TokenTree::Match& match) const;
  PrefixEntry& entry_at(const std::string& salt, std::span<const Token> tokens);
  void reuse(PrefixEntry& entry, std::uint64_t conversation);
  void retire(const Turn& turn, const std::vector<PrefixEntry*>& path, std::size_t resumed);
  void evict(PrefixEntry& entry);
  void drop_state(PrefixEntry& entry);
  void forget(PrefixEntry& entry);
  void forget_oldest_paths();

  const CacheLayout* layout_;
  std::size_t capacity_bytes_;
  OnEviction on_eviction_;
  TokenTree tree_;
  Retention retention_;
  HeldMemory held_;
  std::uint64_t conversations_ = 0;
  PrefixCounters counters_;
};

}  // namespace cairn
