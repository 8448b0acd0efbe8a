#pragma once

#include <chrono>

namespace cairn {

// How often a route that waits asks whether its client is still there.
inline constexpr std::chrono::milliseconds kAbandonmentCheck{50};

}  // namespace cairn
