#pragma once

#include <vector>

#include "server/route.h"
#include "server/service.h"

namespace cairn {

// Anthropic's Messages API. docs/anthropic.md describes it.
void add_anthropic_routes(const Service& service, std::vector<Route>& routes);
// The same routes without their handlers, for a server that has no model yet.
void add_anthropic_outlines(std::vector<Route>& routes);

}  // namespace cairn
