#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "cli/replay_usage.h"

namespace cairn {

struct ReplayedRequest {
  std::size_t line = 0;  // In the trace.
  std::string route;
  PromptUsage usage;
  // Its longest common prefix with an earlier request, short of its last token.
  std::optional<std::size_t> reusable_tokens = {};
  double seconds = 0;
};

// Both give each request, then totals of those that succeeded. A total is unknown if a part is.
std::string replay_table(std::span<const ReplayedRequest> requests);
std::string replay_json(std::span<const ReplayedRequest> requests);

}  // namespace cairn
