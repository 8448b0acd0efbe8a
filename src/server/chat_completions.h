#pragma once

#include "server/route.h"
#include "server/service.h"

namespace cairn {

// OpenAI's POST /v1/chat/completions.
RouteResponse complete_chat(const Service& service, const RouteRequest& http);

}  // namespace cairn
