#include "server/live_completions.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "server/json_fields.h"

namespace cairn {
namespace {

RouteResponse control(LiveCompletions& live, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const JsonFields fields(body);
  const Json& id = fields.required("id");
  if (!id.is_string() || id.get_ref<const std::string&>().empty()) {
    fail_field("id", "the id of a chat completion", id);
  }
  if (fields.text("action") != "reasoning_end") {
    fail_field("action", R"("reasoning_end")", fields.required("action"));
  }
  const std::optional<std::string_view> refusal = live.end_reasoning(id.get<std::string>());
  Json reply = {{"success", !refusal}};
  if (refusal) {
    reply["message"] = *refusal;
  }
  return {.body = json_text(reply)};
}

}  // namespace

LiveCompletions::Listing LiveCompletions::add(const std::string& id,
                                              std::shared_ptr<ReasoningControl> control) {
  Listing listing(this, [id](LiveCompletions* live) {
    const std::scoped_lock lock(live->mutex_);
    live->controls_.erase(id);
  });
  const std::scoped_lock lock(mutex_);
  controls_[id] = std::move(control);
  return listing;
}

std::optional<std::string_view> LiveCompletions::end_reasoning(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = controls_.find(id);
  if (found == controls_.end()) {
    return "no active completion for this id";
  }
  if (!found->second) {
    return "reasoning control not enabled for this completion";
  }
  if (!found->second->end_reasoning()) {
    return "reasoning is not active";
  }
  return std::nullopt;
}

void add_control_routes(LiveCompletions& live, std::vector<Route>& routes) {
  for (const char* path : {"/v1/chat/completions/control", "/chat/completions/control"}) {
    routes.push_back({.method = "POST",
                      .path = path,
                      .handle = std::bind_front(control, std::ref(live)),
                      .skips_queue = true});
  }
}

}  // namespace cairn
