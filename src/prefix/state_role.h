#pragma once

#include <cstdint>

namespace cairn {

// Why a state is kept, which decides when it goes: the first is evicted first. Slot files store
// the numbers.
enum class StateRole : std::uint8_t {
  kCheckpoint = 0,  // Rolling, or left behind by its conversation.
  kHint = 1,        // A guess that no request has confirmed yet.
  kOrdinary = 2,
  kBoundary = 3,  // The end of a system prompt and its tools, or what many conversations reuse.
};

}  // namespace cairn
