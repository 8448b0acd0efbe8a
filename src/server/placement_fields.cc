#include "server/placement_fields.h"

#include <nlohmann/json.hpp>

#include "gpu/offload.h"

namespace cairn {

nlohmann::ordered_json placement_json(const Offload& offload) {
  auto devices = nlohmann::ordered_json::array();
  for (std::size_t index = 0; index < offload.devices.size(); ++index) {
    const Device& device = offload.devices[index];
    const DeviceBytes& bytes = offload.memory.devices[index];
    devices.push_back({{"name", device.name},
                       {"description", device.description},
                       {"kind", name_of(device.kind)},
                       {"layers", offload.layers_on(index)},
                       {"weights_bytes", bytes.weights},
                       {"cache_bytes", bytes.cache},
                       {"scratch_bytes", bytes.scratch}});
  }
  return {{"n_gpu_layers", offload.layers()},
          {"n_cpu_moe", offload.placement.cpu_expert_layers},
          {"no_kv_offload", offload.placement.cache_on_cpu},
          {"devices", devices}};
}

}  // namespace cairn
