#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kv/cache_layout.h"
#include "program/program.h"

namespace cairn {

// Words for a cache's settings, as logs and reports show them.

// The type of one side, or "mixed" if layers differ.
std::string name_type(const CacheSettings& settings, Side side);
// Such as "kvarn4", "kvarn5/kvarn4" for keys and values, or "kvarn3 in 20 layers, q8_0 in 1 layer".
std::string name_types(const CacheSettings& settings);

// "full", or "swa" for layers with a window.
std::string_view group_role(const PageGroup& group);
// Its role, "@l" and the index of its first layer in the model, such as "swa@l0".
std::string group_id(const Program& program, const PageGroup& group);
// Such as "full@l0: 200 tokens requested, 256 effective, in f16", for each of the model's groups.
std::vector<std::string> describe_tails(const Program& program, const CacheLayout& layout);

void log_cache(const Program& program, const CacheLayout& layout);

}  // namespace cairn
