#pragma once

#include <algorithm>
#include <cstddef>

#include "base/arithmetic.h"
#include "kv/page_pool.h"

namespace cairn {

// How many returned buffers a PagePool keeps for reuse.
inline constexpr std::size_t kMaxSpares = 16;
inline constexpr std::size_t kMaxSpareBytes = 64 * kMiB;

// The most that the pool now holds, in use or spare. It is within the pool's budget.
inline std::size_t most_held_bytes(const PagePool& pool) {
  const CacheLayout& layout = pool.layout();
  std::size_t largest = layout.recurrent_bytes();
  for (const PageKind kind : layout.kinds()) {
    largest = std::max(largest, layout.page_bytes(kind));
  }
  const std::size_t spare =
      std::min({kMaxSpareBytes, kMaxSpares * largest, pool.most_used_bytes()});
  return std::min(pool.used_bytes() + spare, pool.budget_bytes());
}

}  // namespace cairn
