#pragma once

#include "cli/flags.h"
#include "cli/generation_flags.h"

namespace cairn {

// The reasoning budget's flags and the loop guard's.
void add_reasoning_flags(Flags& flags, GenerationOptions& generation);

}  // namespace cairn
