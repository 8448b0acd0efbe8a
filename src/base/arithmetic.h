#pragma once

#include <cstddef>

namespace cairn {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace cairn
