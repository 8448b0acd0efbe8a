#include "gpu/offload.h"

#include <algorithm>

namespace cairn {

std::size_t Offload::layers() const {
  std::size_t count = 0;
  for (std::size_t device = 0; device < devices.size(); ++device) {
    count += layers_on(device);
  }
  return count;
}

std::size_t Offload::layers_on(std::size_t device) const {
  return static_cast<std::size_t>(std::ranges::count(placement.layers, Place(device))) +
         (placement.head == device ? 1 : 0);
}

DeviceBytes Offload::device_bytes() const {
  DeviceBytes sum;
  for (const DeviceBytes& bytes : memory.devices) {
    sum.weights += bytes.weights;
    sum.cache += bytes.cache;
    sum.scratch += bytes.scratch;
  }
  return sum;
}

std::size_t Offload::shared_bytes() const {
  std::size_t bytes = 0;
  for (std::size_t device = 0; device < devices.size(); ++device) {
    bytes += devices[device].shares_host_memory() ? memory.devices[device].total() : 0;
  }
  return bytes;
}

std::string Offload::device_names() const {
  std::string names;
  for (const Device& device : devices) {
    names += (names.empty() ? "" : ",") + device.name;
  }
  return on_cpu() ? "none" : names;
}

}  // namespace cairn
