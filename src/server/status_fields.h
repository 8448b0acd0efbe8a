#pragma once

#include "engine/engine_status.h"
#include "server/json_fields.h"

namespace cairn {

// The body of /status, under Slipstream's names where it has the same counter.
Json status_json(const EngineStatus& status);

}  // namespace cairn
