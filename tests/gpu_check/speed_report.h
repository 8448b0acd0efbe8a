#pragma once

#include "gpu/devices.h"

namespace cairn {

// Prints the device's speed and memory with an F16 and a kvarn4 cache, and what it left out to
// end in about `seconds` and to fit. `quick` takes a toy model.
void report_speeds(const Device& device, double seconds, bool quick);

}  // namespace cairn
