#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "cli/served_model.h"
#include "server/model_pool.h"

namespace cairn {

// What --memory-budget, or its default, leaves for all models once the process has its own part.
std::size_t bytes_for_models(std::optional<std::size_t> memory_budget);

using WrapRoutes = std::function<void(std::vector<Route>& routes)>;

// Finds or downloads the model, and measures it, so that it can load into a part of the budget in
// `options`. Throws kOutOfMemory if not even the whole would do, and what opening a model does.
PreparedModel prepare_model(ServedModelOptions options, const WrapRoutes& wrap);

}  // namespace cairn
