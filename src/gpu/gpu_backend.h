#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/cpu_memory.h"
#include "gpu/placement.h"
#include "kv/cache_layout.h"
#include "program/backend.h"

namespace cairn {

struct DeviceBytes {
  std::size_t weights = 0;
  std::size_t cache = 0;  // Pages and recurrent states.
  std::size_t scratch = 0;

  std::size_t total() const { return weights + cache + scratch; }
};

struct GpuMemory {
  std::vector<DeviceBytes> devices;  // As Placement::devices.
  // The host also holds every page, which the PagePool counts.
  std::size_t host_weights = 0;
  std::size_t host_scratch = 0;  // It includes the undo of recurrent state.
  ExpertFootprint host_experts = {};
};

// What make_gpu_backend would take, from the code that allocates. It takes no device memory.
// Throws kUnsupported, naming the layer and op, for what a device cannot run.
GpuMemory gpu_memory(const Program& program, const CacheLayout& layout, const Placement& placement,
                     const GpuLimits& limits, const CpuOptions& options = {});

// Runs the program on ggml devices and our CPU back end, for steps whose pool has this `layout`.
// Throws like gpu_memory, and kOutOfMemory.
std::unique_ptr<Backend> make_gpu_backend(const Program& program, const CacheLayout& layout,
                                          const Placement& placement, const GpuLimits& limits,
                                          const CpuOptions& options = {});

// How many graphs a back end from make_gpu_backend and its sides have run on devices.
std::size_t device_graph_runs(const Backend& backend);

}  // namespace cairn
