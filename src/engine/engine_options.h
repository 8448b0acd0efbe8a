#pragma once

#include <cstddef>
#include <optional>

#include "draft/draft_options.h"
#include "kv/cache_layout.h"
#include "kv/page_pool.h"
#include "prefix/prefix_options.h"

namespace cairn {

struct EngineOptions {
  std::size_t context = 4096;   // The most tokens that one sequence may hold.
  std::size_t parallel = 4;     // How many requests run at once; the others queue.
  std::size_t step_rows = 512;  // The most tokens in one step.
  // It must hold one sequence of `context` tokens, so that the oldest request can always finish.
  std::size_t cache_bytes = PagePool::kUnlimited;
  CacheSettings cache = {};
  PrefixOptions prefix = {};
  // The most prompt tokens in a step while any request is generating, which waits for each step.
  std::size_t rows_beside_streams = 128;
  DraftOptions drafting = {};
  // What a GPU holds of several running requests: their tokens, counting a shared prefix once, and
  // how many may generate. Beyond that, pages and states would cross to it in every step.
  std::size_t running_tokens = PagePool::kUnlimited;
  std::size_t running_streams = PagePool::kUnlimited;
  // Whether the back end is to read experts from disk. Those that it keeps get what the pool leaves
  // of `cache_bytes`, or else a pinned amount beside it.
  bool streams_experts = false;
  std::optional<std::size_t> pinned_expert_bytes = {};

  // The layout that an engine with these options has. Throws what CacheLayout does.
  CacheLayout layout(const StateShape& shape) const { return CacheLayout(shape, cache, context); }
  // The least `cache_bytes` that it can run with.
  std::size_t bytes_needed(const StateShape& shape) const {
    return layout(shape).peak_bytes(context, step_rows);
  }
};

// The longest context, up to that of `options`, that its `cache_bytes` can hold; 0 for none.
std::size_t context_that_fits(const StateShape& shape, EngineOptions options);

}  // namespace cairn
