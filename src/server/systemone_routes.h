#pragma once

#include <vector>

#include "chat/decisions/decision_settings.h"
#include "server/service.h"

namespace cairn {

// TypeSafe's System One API: typed questions about a state, answered with probabilities.
void add_systemone_routes(const Service& service, const DecisionSettings& settings,
                          std::vector<Route>& routes);

}  // namespace cairn
