#include "server/router.h"

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "server/anthropic_routes.h"
#include "server/error_response.h"
#include "server/json_fields.h"
#include "server/responses_routes.h"
#include "server/service.h"

namespace cairn {
namespace {

constexpr const char* kSuccess = R"({"success":true})";

// The stream borrows from the model, so it is destroyed first.
struct LeasedStream {
  ModelPool::Lease lease;
  std::function<void(const WriteBytes& write)> stream;
};

std::string model_named(const RouteRequest& http) {
  std::string name;
  if (!http.body.empty()) {
    const Json body = parse_json_object(http.body);
    name = JsonFields(body).text("model").value_or("");
  }
  if (name.empty() && http.query.contains("model")) {
    name = http.query.at("model");
  }
  if (name.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "this server has several models; name one from GET /models in 'model' or ?model=");
  }
  return name;
}

bool may_load(const RouteRequest& http, bool fallback) {
  if (!http.query.contains("autoload")) {
    return fallback;
  }
  const std::string word = lower_case(http.query.at("autoload"));
  if (word != "true" && word != "1" && word != "false" && word != "0") {
    fail(ErrorCode::kInvalidArgument, "?autoload= must be true or false");
  }
  return word == "true" || word == "1";
}

const Route& require_route(const std::vector<Route>& routes, const std::string& method,
                           const std::string& path) {
  const Route* route = route_for(routes, method, path);
  if (route == nullptr) {
    throw Refusal(missing_route(routes, path));
  }
  return *route;
}

const char* name_of(ModelStatus::Value value) {
  using enum ModelStatus::Value;
  return value == kLoaded ? "loaded" : value == kLoading ? "loading" : "unloaded";
}

Json status_json(const ModelStatus& model) {
  Json status = {{"value", name_of(model.value)},
                 {"args", model.entry.arguments},
                 {"preset", model.entry.preset},
                 {"memory_bytes", model.bytes},
                 {"requests", model.requests}};
  if (model.failure) {
    status.update(Json{{"failed", true}, {"exit_code", 1}, {"error", *model.failure}});
  }
  return status;
}

RouteResponse report_health(const RouteRequest& /*http*/) {
  return {.body = R"({"status":"ok"})"};
}

}  // namespace

Router::Router(ReadCatalogue read_catalogue, PoolLimits limits, bool autoload)
    : read_catalogue_(std::move(read_catalogue)), autoload_(autoload), pool_(limits) {
  pool_.list(read_catalogue_());
}

std::vector<Route> Router::own_routes() {
  return {{"GET", "/health", report_health},
          {"GET", "/v1/health", report_health},
          {"GET", "/models", std::bind_front(&Router::list_models, this)},
          {"GET", "/v1/models", std::bind_front(&Router::list_models, this)},
          {"GET", "/props", std::bind_front(&Router::describe, this)},
          {"POST", "/models/load", std::bind_front(&Router::load, this)},
          {"POST", "/models/unload", std::bind_front(&Router::unload, this), {}, true},
          {"POST", "/models/reload", std::bind_front(&Router::reload, this), {}, true}};
}

std::vector<Route> Router::routes() {
  std::vector<Route> routes = own_routes();
  // The gate needs these by name: it lets some past the queue, and words refusals for the others.
  std::vector<Route> controls;
  add_control_routes(no_completions_, controls);
  for (const Route& route : controls) {
    routes.emplace_back(route).handle = std::bind_front(&Router::control, this, route);
  }
  std::vector<Route> dialects;
  add_anthropic_outlines(dialects);
  add_responses_outlines(dialects);
  for (const Route& route : dialects) {
    routes.emplace_back(route).handle =
        std::bind_front(&Router::forward, this, route.method, route.path);
  }
  for (const char* method : {"GET", "POST"}) {
    routes.push_back({method, kEveryPath, std::bind_front(&Router::dispatch, this, method)});
  }
  return routes;
}

std::vector<std::string> Router::names() const {
  std::vector<std::string> names;
  for (const ModelStatus& model : pool_.statuses()) {
    names.push_back(model.entry.name);
  }
  return names;
}

RouteResponse Router::list_models(const RouteRequest& /*http*/) const {
  Json data = Json::array();
  Json named = Json::array();  // The form that TypeSafe's clients read.
  for (const ModelStatus& model : pool_.statuses()) {
    data.push_back({{"id", model.entry.name},
                    {"aliases", model.entry.aliases},
                    {"object", "model"},
                    {"created", started_},
                    {"owned_by", "cairn"},
                    {"status", status_json(model)}});
    named.push_back({{"name", model.entry.name},
                     {"description", "A model served by Cairn"},
                     {"release_date", fmt::format("{:%F}", fmt::gmtime(started_))}});
  }
  return {.body = json_text({{"object", "list"}, {"data", data}, {"models", named}})};
}

RouteResponse Router::describe(const RouteRequest& http) {
  if (http.query.contains("model")) {
    return forward("GET", "/props", http);
  }
  return {.body = json_text({{"role", "router"},
                             {"max_instances", pool_.limits().models},
                             {"models_autoload", autoload_},
                             {"build_info", kBuildName}})};
}

RouteResponse Router::load(const RouteRequest& http) {
  const std::string name = model_named(http);
  if (!pool_.load(name, http.is_abandoned)) {
    fail(ErrorCode::kInvalidArgument, "the model {:?} is already loaded or loading", name);
  }
  return {.body = kSuccess};
}

RouteResponse Router::unload(const RouteRequest& http) {
  const std::string name = model_named(http);
  if (!pool_.unload(name)) {
    fail(ErrorCode::kInvalidArgument, "the model {:?} is not loaded", name);
  }
  return {.body = kSuccess};
}

RouteResponse Router::reload(const RouteRequest& /*http*/) {
  const std::scoped_lock lock(reload_mutex_);
  try {
    pool_.list(read_catalogue_());
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidArgument, "the models are as they were: {}", error.what());
  }
  return {.body = kSuccess};
}

// Asks each busy model, until one answers otherwise than `idle`, which knows no completion.
RouteResponse Router::control(const Route& idle, const RouteRequest& http) {
  RouteResponse unknown = idle.handle(http);
  for (const ModelStatus& model : pool_.statuses()) {
    if (model.value != ModelStatus::Value::kLoaded || model.requests == 0) {
      continue;
    }
    try {
      const ModelPool::Lease lease =
          pool_.acquire(model.entry.name, {.may_load = false, .is_work = false}, http.is_abandoned);
      RouteResponse response = require_route(lease.routes(), idle.method, idle.path).handle(http);
      if (response.body != unknown.body) {
        return response;
      }
    } catch (const Error&) {
      continue;  // It was unloaded meanwhile, so its completions have ended.
    }
  }
  return unknown;
}

RouteResponse Router::dispatch(const std::string& method, const RouteRequest& http) {
  const std::string& path = http.argument;
  // The root and some of these paths need no API key, so no method on them may reach a model.
  const std::vector<Route> own = own_routes();
  if (path == "/" ||
      std::ranges::any_of(own, [&](const Route& each) { return has_path(each, path); })) {
    return require_route(own, method, path).handle(http);
  }
  return forward(method, path, http);
}

RouteResponse Router::forward(const std::string& method, const std::string& path,
                              RouteRequest http) {
  check_outlines(method, path);
  // A GET may come from a monitor, whose every visit would otherwise evict a model.
  const bool is_work = method == "POST";
  const ModelPool::Wish wish = {.may_load = may_load(http, is_work && autoload_),
                                .is_work = is_work};
  ModelPool::Lease lease = pool_.acquire(model_named(http), wish, http.is_abandoned);
  learn_outlines(lease.routes());

  const Route& route = require_route(lease.routes(), method, path);
  http.argument = route_argument(route, path);
  http.is_abandoned = [has_left = std::move(http.is_abandoned), is_cut_off = lease.is_cut_off()] {
    return is_cut_off() || has_left();
  };
  RouteResponse response = route.handle(http);
  if (response.stream) {
    const auto held = std::make_shared<LeasedStream>(std::move(lease), std::move(response.stream));
    response.stream = [held](const WriteBytes& write) { held->stream(write); };
  }
  return response;
}

// Once a model has answered, it throws for a route that models lack.
void Router::check_outlines(const std::string& method, const std::string& path) const {
  const std::scoped_lock lock(outlines_mutex_);
  if (!outlines_.empty()) {
    require_route(outlines_, method, path);
  }
}

void Router::learn_outlines(const std::vector<Route>& routes) {
  const std::scoped_lock lock(outlines_mutex_);
  if (outlines_.empty()) {
    outlines_ = routes;
    for (Route& outline : outlines_) {
      outline.handle = nullptr;
    }
  }
}

}  // namespace cairn
