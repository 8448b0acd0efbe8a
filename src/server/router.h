#pragma once

#include <ctime>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "server/live_completions.h"
#include "server/model_pool.h"
#include "server/route.h"

namespace cairn {

// Serves several models: it lists, loads and unloads them, and passes every other request to the
// routes of the model that it names. It must outlive its routes' requests and streams.
class Router {
 public:
  using ReadCatalogue = std::function<std::vector<ModelEntry>()>;

  // Starts to load the models that ask for it. Throws what `read_catalogue` does.
  Router(ReadCatalogue read_catalogue, PoolLimits limits, bool autoload);

  std::vector<Route> routes();
  std::vector<std::string> names() const;

 private:
  RouteResponse list_models(const RouteRequest& http) const;
  RouteResponse describe(const RouteRequest& http);
  RouteResponse load(const RouteRequest& http);
  RouteResponse unload(const RouteRequest& http);
  RouteResponse reload(const RouteRequest& http);
  RouteResponse control(const Route& idle, const RouteRequest& http);

  std::vector<Route> own_routes();
  RouteResponse dispatch(const std::string& method, const RouteRequest& http);
  RouteResponse forward(const std::string& method, const std::string& path, RouteRequest http);
  void check_outlines(const std::string& method, const std::string& path) const;
  void learn_outlines(const std::vector<Route>& routes);

  const ReadCatalogue read_catalogue_;
  const bool autoload_;
  const std::time_t started_ = std::time(nullptr);
  std::mutex reload_mutex_;
  LiveCompletions no_completions_;  // It answers for an id that no model knows.
  // Every model has the same routes, but only a loaded one can list them. These are the first
  // one's, without their handlers, so that later requests are checked before a model loads.
  mutable std::mutex outlines_mutex_;
  std::vector<Route> outlines_;
  ModelPool pool_;
};

}  // namespace cairn
