#include "gpu/gpu_backend.h"

#include "base/error.h"

namespace cairn {

GpuMemory gpu_memory(const Program& /*program*/, const CacheLayout& /*layout*/,
                     const Placement& /*placement*/, const GpuLimits& /*limits*/,
                     const CpuOptions& /*options*/) {
  fail(ErrorCode::kUnsupported, "this build cannot run on a GPU; use -ngl 0");
}

std::unique_ptr<Backend> make_gpu_backend(const Program& /*program*/, const CacheLayout& /*layout*/,
                                          const Placement& /*placement*/,
                                          const GpuLimits& /*limits*/,
                                          const CpuOptions& /*options*/) {
  fail(ErrorCode::kUnsupported, "this build cannot run on a GPU; use -ngl 0");
}

std::size_t device_graph_runs(const Backend& /*backend*/) {
  return 0;
}

}  // namespace cairn
