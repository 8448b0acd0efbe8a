#pragma once

#include <string>
#include <vector>

#include "gpu/offload.h"

namespace cairn {

// The sound devices that `options` choose, with the memory that is free now. It loads the drivers
// only if they could offer one. Throws what choose_devices and DeviceChecks do.
std::vector<Device> find_devices(const DeviceOptions& options, const Program& program);

// What --list-devices prints.
std::string list_devices();

// One line for the whole, such as "29 of 29 layers on Vulkan0", and one for each device.
std::vector<std::string> describe_offload(const Offload& offload);

}  // namespace cairn
