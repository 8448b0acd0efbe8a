#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kv/sequence_state.h"

namespace cairn {

// A state on its way from a store into memory. Destroying it abandons the read.
class PendingState {
 public:
  virtual ~PendingState() = default;

  // Whether the read has ended, well or not.
  virtual bool wait(std::chrono::milliseconds timeout) = 0;
  // Once it has: the state, or nothing if any of it failed a check. The store has then logged why,
  // and will not offer that state again. Throws if the read ran out of memory or descriptors.
  virtual std::optional<SequenceState> take() = 0;
};

// Takes memory as SequenceState::allocate does, for whoever reads a state. Throws kOutOfMemory.
using AllocateState =
    std::function<SequenceState(std::span<const Token> tokens, const SequenceState& relative)>;

struct StoreCounters {
  std::size_t entries = 0;
  std::size_t bytes = 0;
  std::size_t capacity_bytes = 0;
  std::size_t writes = 0;
  std::size_t write_failures = 0;
  std::size_t reads = 0;
  std::size_t rejections = 0;
  std::size_t evictions = 0;
};

// The tier below memory. The engine's thread calls it, and only the waits for writes block on
// the device. A failure of the device is logged and counted, never thrown.
class StateStore {
 public:
  virtual ~StateStore() = default;

  // The length of the longest stored state that is a prefix of `tokens`; 0 for none.
  virtual std::size_t find(const std::string& salt, std::span<const Token> tokens) = 0;
  // Starts to read the state of exactly `tokens`, which find() has just named, into memory from
  // `allocate`. Pages that the result shares with `relative` are neither read nor written.
  virtual std::unique_ptr<PendingState> read(const std::string& salt, std::span<const Token> tokens,
                                             const SequenceState& relative,
                                             const AllocateState& allocate) = 0;

  // Queues a write, holding the state's memory until it ends. A state that is already stored or
  // queued only counts as used.
  virtual void write(const std::string& salt, SequenceState state) = 0;
  // Queued or under way.
  virtual std::size_t pending_writes() const = 0;
  // Returns once one more write has ended and let go of its memory, or at once if none is pending.
  virtual void wait_for_write() = 0;
  // The same when requests wait for that memory, so a write that another process holds up is lost.
  virtual void hurry_write() { wait_for_write(); }
  void flush() {
    while (pending_writes() > 0) {
      wait_for_write();
    }
  }

  virtual StoreCounters counters() const = 0;
};

}  // namespace cairn
