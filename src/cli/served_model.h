#pragma once

#include <string>
#include <vector>

#include "cli/decision_flags.h"
#include "cli/disk_flags.h"
#include "cli/flags.h"
#include "cli/generation_flags.h"
#include "cli/loaded_model.h"
#include "server/route.h"
#include "server/service.h"

namespace cairn {

// The settings of `serve` that belong to a model and not to the process.
struct ServedModelOptions {
  std::string alias;
  bool metrics = false;
  DiskFlags disk;
  ModelOptions model;
  DraftSettings drafts;
  GenerationOptions generation;
  DecisionSettings decisions;
};

void add_served_model_flags(Flags& flags, ServedModelOptions& options);

// A loaded model and the routes that answer for it. It must outlive their requests and streams.
class ServedModel {
 public:
  explicit ServedModel(ServedModelOptions options);
  ServedModel(const ServedModel&) = delete;
  ServedModel& operator=(const ServedModel&) = delete;

  const Service& service() const { return service_; }
  const std::vector<Route>& routes() const { return routes_; }

 private:
  void add_routes();
  void log_summary() const;

  ServedModelOptions options_;
  LoadedModel model_;
  const ChatPrompter chat_;
  const Service service_;
  std::vector<Route> routes_;
};

}  // namespace cairn
