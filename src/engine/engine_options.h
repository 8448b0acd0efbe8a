#pragma once

#include <cstddef>

#include "kv/cache_layout.h"
#include "kv/page_pool.h"

namespace cairn {

struct EngineOptions {
  std::size_t context = 4096;   // The most tokens that one sequence may hold.
  std::size_t parallel = 4;     // How many requests run at once; the others queue.
  std::size_t step_rows = 512;  // The most tokens in one step.
  // It must hold one sequence of `context` tokens, so that the oldest request can always finish.
  std::size_t cache_bytes = PagePool::kUnlimited;
  CacheSettings cache = {};
};

// The most tokens, up to `limit`, that one sequence can hold in `cache_bytes`.
std::size_t context_that_fits(const CacheLayout& layout, std::size_t cache_bytes, std::size_t limit,
                              std::size_t step_rows);

}  // namespace cairn
