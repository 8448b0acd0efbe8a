#pragma once

#include "cli/flags.h"
#include "gpu/device_options.h"

namespace cairn {

void add_device_flags(Flags& flags, DeviceOptions& options);

}  // namespace cairn
