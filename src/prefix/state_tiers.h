#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/error.h"
#include "prefix/prefix_cache.h"
#include "prefix/prefix_options.h"
#include "prefix/state_store.h"

namespace cairn {

// The cache in memory and the store below it, and what moves between them. Cached states live in
// the pool's spare room: whoever finds the pool full makes room here. One thread at a time.
class StateTiers {
 public:
  // `pool` must outlive it; `store` may be null. `context` sizes the default capacity.
  StateTiers(PagePool& pool, const PrefixOptions& options, std::size_t context,
             std::unique_ptr<StateStore> store);

  const PrefixOptions& options() const { return options_; }
  bool keeps_states() const { return memory_.capacity_bytes() > 0 || store_; }
  PrefixCache& memory() { return memory_; }
  StateStore* store() const { return store_.get(); }

  // Keeps a state in memory if it can. A boundary, and an ordinary state that memory cannot take,
  // go to the store at once.
  bool save(const std::string& salt, SequenceState state, StateRole role,
            const std::shared_ptr<Turn>& turn = nullptr);
  // Gives the store the ordinary states and boundaries that were saved or used since the last call.
  void write_back();
  // Returns once the store has every state but the checkpoints, as far as they fit.
  void write_back_all();

  // For whoever lives in the memory that the pool has not taken. `listener` must not throw.
  void after_taking(std::function<void()> listener) { after_taking_ = std::move(listener); }
  // Calls `take`, which takes from the pool, and evicts what a state of `role` may displace until
  // it succeeds. Throws its kOutOfMemory if that is not enough.
  template <class Take>
  auto with_room(StateRole role, const Take& take) {
    while (true) {
      try {
        const Taking taking{after_taking_};
        return take();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kOutOfMemory || !make_room(role)) {
          throw;
        }
      }
    }
  }
  // SequenceState::allocate, with room.
  SequenceState allocate(std::span<const Token> tokens, const SequenceState& relative);

  void count_lookup(const CacheReport& report, std::size_t reused, bool plans_junction);
  void count_save(SavePurpose purpose, bool saved);
  PrefixCounters counters() const;

 private:
  struct Taking {
    const std::function<void()>& listener;

    ~Taking() {
      if (listener) {
        listener();
      }
    }
  };

  bool make_room(StateRole role);
  void spill(const PrefixEntry& entry);

  PagePool* pool_;
  PrefixOptions options_;
  std::unique_ptr<StateStore> store_;
  PrefixCache memory_;
  bool spilling_ = false;  // Evicted states may be waiting for their writes.
  PrefixCounters counters_;
  std::function<void()> after_taking_;
};

}  // namespace cairn
