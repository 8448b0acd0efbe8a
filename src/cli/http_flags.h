#pragma once

#include "cli/flags.h"
#include "server/http_options.h"

namespace cairn {

// Where the server listens, who may use it, and its limits.
void add_http_flags(Flags& flags, HttpOptions& http);

}  // namespace cairn
