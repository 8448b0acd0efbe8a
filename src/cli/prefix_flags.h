#pragma once

#include "cli/flags.h"
#include "cli/generation_flags.h"
#include "prefix/prefix_options.h"

namespace cairn {

// The prefix cache's flags, which `serve` and `chat` take.
void add_prefix_flags(Flags& flags, PrefixOptions& prefix, GenerationOptions& generation);

}  // namespace cairn
