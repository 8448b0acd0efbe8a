#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace cairn {

// Shares out one step among jobs with `pending` tokens each, the oldest first. Each gets one row.
// Half of the `spare` rows go to the shortest prompts, so that a long one delays them little, and
// the rest to the oldest, so that it ends.
std::vector<std::size_t> share_rows(std::span<const std::size_t> pending, std::size_t spare);

}  // namespace cairn
