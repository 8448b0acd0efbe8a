#pragma once

#include <cstddef>

#include "program/backend.h"

namespace cairn {

// What a cache of streamed experts holds now, and what it has done since the start.
struct ExpertCounters {
  std::size_t experts = 0;  // Of all layers.
  std::size_t total_bytes = 0;
  std::size_t kept = 0;
  std::size_t bytes = 0;
  std::size_t capacity_bytes = 0;
  bool reads_directly = false;

  // An expert counts once a step, however many rows use it.
  std::size_t hits = 0;
  std::size_t misses = 0;
  std::size_t read_bytes = 0;
  double read_seconds = 0;  // With any expert being read or repacked.
  double wait_seconds = 0;  // The part of that in which steps had nothing to compute.
  // The bytes of reading that one more byte of capacity would have spared.
  double spared_per_byte = 0;
};

// The memory in which a back end keeps the experts that it reads from disk. It may be called
// between steps, by whoever may call the back end.
class ExpertMemory {
 public:
  virtual ~ExpertMemory() = default;

  virtual ExpertCounters counters() const = 0;
  // What no longer fits goes back to the system at once. Steps run with any capacity, even 0.
  virtual void set_capacity(std::size_t bytes) noexcept = 0;
};

// A back end that can stream experts is also one of these.
class ExpertStreamer {
 public:
  virtual ~ExpertStreamer() = default;

  virtual ExpertMemory* expert_memory() const = 0;
};

// Null if all the back end's weights are resident.
inline ExpertMemory* streamed_experts(const Backend& backend) {
  const auto* streamer = dynamic_cast<const ExpertStreamer*>(&backend);
  return streamer != nullptr ? streamer->expert_memory() : nullptr;
}

}  // namespace cairn
