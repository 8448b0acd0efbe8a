#pragma once

#include <chrono>

#include "server/error_response.h"

namespace cairn {

// How often a request that waits asks RouteRequest::is_abandoned.
inline constexpr std::chrono::milliseconds kAbandonmentCheck{50};

// Only a client that is still there reads it, so it names the server's reasons alone.
[[noreturn]] inline void refuse_abandoned() {
  throw Refusal(503, "the server is stopping or has unloaded the model; send the request again");
}

}  // namespace cairn
