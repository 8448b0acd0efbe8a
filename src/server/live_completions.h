#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/reasoning_options.h"
#include "server/route.h"

namespace cairn {

// The completions under way, by the id that their clients see. Any thread may call it.
class LiveCompletions {
 public:
  // Keeps one completion listed. It must not outlive the list.
  using Listing = std::shared_ptr<const void>;

  // List every chat completion. `control` is that of its request, or requests, and may be null.
  [[nodiscard]] Listing add(const std::string& id, std::shared_ptr<ReasoningControl> control);

  // Returns why the reasoning was not ended, or nothing.
  std::optional<std::string_view> end_reasoning(const std::string& id);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<ReasoningControl>> controls_;
};

// POST /v1/chat/completions/control. `live` must outlive the routes.
void add_control_routes(LiveCompletions& live, std::vector<Route>& routes);

}  // namespace cairn
