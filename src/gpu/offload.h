#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gpu/devices.h"
#include "gpu/gpu_backend.h"

namespace cairn {

// A placement with what it reserves. By default everything is on the CPU.
struct Offload {
  std::vector<Device> devices;  // As Placement::devices. Each holds some of the model.
  Placement placement;
  GpuLimits limits;
  GpuMemory memory;
  std::string warning;  // Why -ngl auto left work on the CPU, if a user would not expect it.

  bool on_cpu() const { return devices.empty(); }
  // As -ngl counts them, with the logits as one.
  std::size_t layers() const;
  std::size_t layers_on(std::size_t device) const;
  DeviceBytes device_bytes() const;
  // The part of that which is the host's memory.
  std::size_t shared_bytes() const;
  // Such as "Vulkan0,Vulkan1", or "none".
  std::string device_names() const;
};

}  // namespace cairn
