#include "server/cache_route.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <functional>

#include "server/answer_fields.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

// The engine takes no step while their pages are counted.
constexpr std::size_t kMostOutlinedStates = 256;

const char* state_role_name(StateRole role) {
  switch (role) {
    case StateRole::kCheckpoint:
      return "checkpoint";
    case StateRole::kHint:
      return "hint";
    case StateRole::kOrdinary:
      return "ordinary";
    case StateRole::kBoundary:
      break;
  }
  return "boundary";
}

Json outline_json(const CacheOutline& outline) {
  Json nodes = Json::array();
  for (const OutlineNode& node : outline.nodes) {
    nodes.push_back({{"parent", node.parent ? Json(*node.parent) : Json()},
                     {"n_tokens", node.length},
                     {"role", node.role ? Json(state_role_name(*node.role)) : Json()},
                     {"bytes", node.bytes},
                     {"added_bytes", node.added_bytes}});
  }
  return {{"nodes", std::move(nodes)}, {"omitted_states", outline.omitted_states}};
}

Json reuse_json(const Reuse& reuse) {
  const auto time = std::chrono::floor<std::chrono::milliseconds>(reuse.time);
  return {{"time_ms", time.time_since_epoch().count()},
          {"n_tokens", reuse.prompt_tokens},
          {"cache_n", reuse.cached_tokens}};
}

RouteResponse report_cache(const Service& service, const BudgetParts& budget,
                           const RouteRequest& /*http*/) {
  Json parts = Json::array();
  for (const auto& [name, bytes] : budget) {
    parts.push_back({{"name", name}, {"bytes", bytes}});
  }
  const RecentReuse recent = service.reuse->recent();
  Json requests = Json::array();
  for (const Reuse& reuse : recent.requests) {
    requests.push_back(reuse_json(reuse));
  }
  Json misses = Json::array();
  for (const Reuse& reuse : recent.misses) {
    Json miss = reuse_json(reuse);
    miss.update(miss_json(reuse.miss));
    miss["explanation"] = reuse.miss.value_or(CacheMiss()).explanation;
    misses.push_back(std::move(miss));
  }
  return {.body = json_text({{"tree", outline_json(service.engine.outline(kMostOutlinedStates))},
                             {"budget", std::move(parts)},
                             {"requests", std::move(requests)},
                             {"misses", std::move(misses)}})};
}

}  // namespace

void add_cache_route(const Service& service, BudgetParts budget, std::vector<Route>& routes) {
  routes.push_back(
      {"GET", "/cache", std::bind_front(report_cache, std::cref(service), std::move(budget))});
}

}  // namespace cairn
