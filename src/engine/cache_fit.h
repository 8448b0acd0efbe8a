#pragma once

#include <vector>

#include "kv/cache_layout.h"

namespace cairn {

// Whether the type suits the heads of each of the model's own layers.
bool can_store(const StateShape& shape, CacheType type);

// The settings that a fit tries on a model of this shape, the most accurate first: F16, then KVarN,
// or block types for heads that KVarN cannot store.
std::vector<CacheSettings> fit_ladder(const StateShape& shape);

}  // namespace cairn
