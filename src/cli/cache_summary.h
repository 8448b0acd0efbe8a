#pragma once

#include <string>

#include "kv/cache_layout.h"
#include "program/program.h"

namespace cairn {

// Words for a cache's settings, as logs and reports show them.

// The type of one side, or "mixed" if layers differ.
std::string name_type(const CacheSettings& settings, Side side);
// Such as "kvarn4", "kvarn5/kvarn4" for keys and values, or "kvarn3 in 20 layers, q8_0 in 1 layer".
std::string name_types(const CacheSettings& settings);

// The id of the model's one group of layers: "full@l" and the index of its first attention layer.
std::string group_id(const Program& program);
// Such as "full@l0: 200 tokens requested, 256 effective, in f16".
std::string describe_tail(const Program& program, const CacheLayout& layout);

void log_cache(const Program& program, const CacheLayout& layout);

}  // namespace cairn
