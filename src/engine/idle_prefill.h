#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "prefix/state_tiers.h"
#include "program/backend.h"

namespace cairn {

// Reads into the prefix cache what later requests are likely to start with, while the engine has
// nothing else to do. One thread at a time may call it, and all that it is given must outlive it.
//
// What it leaves is a checkpoint until a request resumes from it, so it displaces only checkpoints.
// It begins no turn, so it retires nothing and is no lookup. A prefill that fails is dropped.
class IdlePrefill {
 public:
  struct Wish {
    std::vector<Token> tokens;
    std::string salt;
  };

  IdlePrefill(Backend& backend, PagePool& pool, StateTiers& tiers, std::size_t step_rows)
      : backend_(&backend), pool_(&pool), tiers_(&tiers), step_rows_(step_rows) {}

  // The newest is read first, and the oldest of too many is dropped.
  void add(Wish wish);
  bool has_work() const { return !wishes_.empty(); }
  // Call only when it has work.
  void step();
  // Leaves its progress in the cache, from where it goes on later.
  void give_way();
  void clear();

  std::size_t tokens_read() const { return tokens_read_; }

 private:
  bool resume(const Wish& wish);
  bool read_more(const Wish& wish);

  Backend* backend_;
  PagePool* pool_;
  StateTiers* tiers_;
  std::size_t step_rows_;
  std::deque<Wish> wishes_;
  SequenceState state_;  // Of the first wish; empty unless it is under way.
  bool has_progress_ = false;
  std::size_t tokens_read_ = 0;
};

}  // namespace cairn
