#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cli/budgeted_model.h"
#include "cli/flags.h"
#include "server/model_pool.h"

namespace cairn {

struct RouterOptions {
  std::string preset_path;
  std::string folder;
  std::size_t most_models = PoolLimits().models;
  bool autoload = true;

  bool is_on() const { return !preset_path.empty() || !folder.empty(); }
};

// It must follow the model's flags, some of which it excludes.
void add_router_flags(Flags& flags, RouterOptions& options);

// The models of the folder and the preset file, by name, each with its settings resolved.
// `serve_flags` read `command_line`. Throws kIo, or an Error that names a line of the file.
std::vector<ModelEntry> read_catalogue(const RouterOptions& options, const Flags& serve_flags,
                                       const Settings& command_line, const WrapRoutes& wrap);

}  // namespace cairn
