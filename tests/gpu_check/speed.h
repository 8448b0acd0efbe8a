#pragma once

#include <cstddef>
#include <vector>

#include "gpu/gpu_backend.h"
#include "gpu_check/check_model.h"

namespace cairn {

struct SpeedPlan {
  std::size_t step_rows = 0;
  std::vector<std::size_t> depths;  // Ascending, in whole pages.
  std::size_t tail_tokens = 0;      // KVarN's.
  double seconds = 0;               // For one cache type. Larger tests are left out to keep to it.
  double sample_seconds = 0;        // For which each test repeats.
};

// Rates are in tokens a second.
struct Speeds {
  std::size_t prefill_rows = 0;
  double prefill = 0;
  std::vector<double> decode;  // At the first depths of the plan.
  std::size_t branches = 0;    // Of kBranchTokens each, in one step, from the first depth.
  double branches_a_second = 0;
  DeviceBytes reserved;  // For one sequence of the last depth.
  // With the fan-out's sequences too: by the plan, and by the fall in the driver's free memory.
  std::size_t planned_bytes = 0;
  std::size_t taken_bytes = 0;
};

inline constexpr std::size_t kBranchTokens = 32;

// What the device must hold for the plan's last depth.
DeviceBytes bytes_needed(const CheckModel& model, const Device& device, CacheType cache,
                         const SpeedPlan& plan);

Speeds measure_speeds(const CheckModel& model, const Device& device, CacheType cache,
                      const SpeedPlan& plan);

}  // namespace cairn
