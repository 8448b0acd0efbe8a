#pragma once

#include <cstddef>

#include "gpu/harness.h"

namespace cairn {

// Applies seeded random appends, forks, cuts, checkpoints, drafts, branches and disk round trips
// to sequences on a GPU back end. Returns the largest KL divergence of any row from a cold run on
// the CPU.
double worst_of_random_operations(const Program& program, const Placement& placement,
                                  const CacheSettings& cache, GpuLimits limits, int count);

}  // namespace cairn
