#pragma once

#include <cmath>
#include <cstddef>

#include "program/value.h"

namespace cairn {

// What RowKernels::rotate takes. In double, since a float angle at position 100,000 is off by a
// hundredth of a radian.
inline void write_turns(const Rope& rope, std::size_t position, float* turns) {
  const std::size_t pairs = rope.frequencies.size();
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    const double angle = static_cast<double>(position) * rope.frequencies[pair];
    turns[pair] = static_cast<float>(std::cos(angle) * rope.magnitude);
    turns[pairs + pair] = static_cast<float>(std::sin(angle) * rope.magnitude);
  }
}

}  // namespace cairn
