#pragma once

#include <algorithm>
#include <vector>

#include "base/process.h"
#include "gpu/devices.h"

namespace cairn {

// Lavapipe offers cooperative matrices, but ggml's results with them are wrong there. ggml reads
// these variables when it first opens a device, so call this before.
inline void avoid_software_driver_faults(const std::vector<Device>& devices) {
  if (std::ranges::count(devices, DeviceKind::kSoftware, &Device::kind) > 0) {
    set_default_variable("GGML_VK_DISABLE_COOPMAT", "1");
    set_default_variable("GGML_VK_DISABLE_COOPMAT2", "1");
  }
}

}  // namespace cairn
