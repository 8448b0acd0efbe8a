#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "gpu/offload.h"

namespace cairn {

struct FitRequest {
  // What is wanted. The fit sets `cache_tokens`, and may give fewer `sequences`.
  GpuLimits limits;
  bool may_shorten_context = false;
  // gpu_memory, for the cache layout of a context.
  std::function<GpuMemory(const Placement&, const GpuLimits&)> measure;
  // What the host can give to weights, scratch and devices that share its memory, at a context.
  std::function<std::size_t(std::size_t context)> host_room;
};

// Places a program on `devices`, within their free memory less the margins. To fit one sequence, it
// gives up context down to `options.least_context` or else 32768, then experts, then layers; an op
// that a device cannot run counts as not fitting. With a set number of layers it gives up only
// context, by default down to 4096, may return what does not fit, and throws what `measure` does.
Offload fit_devices(const Program& program, const std::vector<Device>& devices,
                    const DeviceOptions& options, const FitRequest& request);

}  // namespace cairn
