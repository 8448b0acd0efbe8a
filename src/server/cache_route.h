#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "server/route.h"
#include "server/service.h"

namespace cairn {

// The model's share of the memory budget: each component's name and bytes.
using BudgetParts = std::vector<std::pair<std::string, std::size_t>>;

// GET /cache: the tree of saved states, the budget, and the latest requests' reuse and misses.
void add_cache_route(const Service& service, BudgetParts budget, std::vector<Route>& routes);

}  // namespace cairn
