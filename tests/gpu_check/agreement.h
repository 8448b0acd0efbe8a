#pragma once

#include "gpu/devices.h"

namespace cairn {

// Prints how far the device's logits are from the CPU's for each kind of model and cache, and
// returns whether every mean KL divergence is within `limit`. `quick` takes one cache a model.
bool check_agreement(const Device& device, double limit, bool quick);

}  // namespace cairn
