#pragma once

#include <vector>

#include "server/route.h"
#include "server/service.h"

namespace cairn {

// OpenAI's Responses API. docs/responses.md describes it.
void add_responses_routes(const Service& service, std::vector<Route>& routes);
// The same routes without their handlers, for a server that has no model yet.
void add_responses_outlines(std::vector<Route>& routes);

}  // namespace cairn
