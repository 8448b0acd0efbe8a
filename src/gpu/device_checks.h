#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "gpu/devices.h"
#include "gpu/probe.h"

namespace cairn {

// Opens devices and probes them, and remembers what it found. A process needs one that lasts, since
// ggml takes a device that failed to open for open when it is asked again. One thread at a time.
class DeviceChecks {
 public:
  // Those of `devices` that open and rightly compute the program's kinds of op. It warns of the
  // others once, or throws kUnsupported if `options` name devices or a number of layers.
  std::vector<Device> keep_sound(const std::vector<Device>& devices, const DeviceOptions& options,
                                 const Program& program);

 private:
  struct Findings {
    std::set<gpu::Probe> passed;
    std::string fault;
    bool has_warned = false;
  };

  std::map<ggml_backend_dev_t, Findings> findings_;
};

}  // namespace cairn
