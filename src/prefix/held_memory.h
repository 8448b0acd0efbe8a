#pragma once

#include <cstddef>
#include <unordered_map>

#include "kv/sequence_state.h"

namespace cairn {

// The memory that a set of states holds, counting what they share once.
class HeldMemory {
 public:
  // What `state` would hold alone, its own lists and its path in a tree included.
  static std::size_t bytes_alone(const SequenceState& state);
  // What dropping `state` would return to its pool.
  static std::size_t unshared_bytes(const SequenceState& state);

  void add(const SequenceState& state);
  void remove(const SequenceState& state);

  std::size_t bytes() const { return bytes_; }
  // The states' lengths, summed.
  std::size_t tokens() const { return tokens_; }

 private:
  std::unordered_map<const Buffer*, std::size_t> holders_;
  std::size_t bytes_ = 0;
  std::size_t tokens_ = 0;
};

}  // namespace cairn
