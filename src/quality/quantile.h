#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

namespace cairn {

// The value at `fraction` of the way from the lowest to the highest, interpolated.
inline double quantile(std::span<const double> ascending, double fraction) {
  const double place = fraction * static_cast<double>(ascending.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(ascending[below], ascending[std::min(below + 1, ascending.size() - 1)],
                   place - std::floor(place));
}

}  // namespace cairn
