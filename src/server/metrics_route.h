#pragma once

#include <vector>

#include "server/route.h"
#include "server/service.h"

namespace cairn {

// GET /metrics, in Prometheus's text format. Unless `enabled`, it answers 501 and names its flag.
void add_metrics_route(const Service& service, bool enabled, std::vector<Route>& routes);

}  // namespace cairn
