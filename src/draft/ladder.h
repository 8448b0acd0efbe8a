#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "draft/draft_options.h"

namespace cairn {

// The depths at which statistics are kept. With the certain token, most fill a kernel's rows.
inline constexpr std::array<std::size_t, 12> kRungs = {0,  1,  2,  3,  5,  7,
                                                       11, 15, 23, 31, 47, kMostDraftTokens};

// The first rung at or above `depth`.
inline std::size_t rung_of(std::size_t depth) {
  const auto* const rung = std::ranges::lower_bound(kRungs, std::min(depth, kRungs.back()));
  return static_cast<std::size_t>(rung - kRungs.begin());
}

}  // namespace cairn
