#include "engine/engine_options.h"

#include <algorithm>
#include <ranges>

namespace cairn {

std::size_t context_that_fits(const CacheLayout& layout, std::size_t cache_bytes, std::size_t limit,
                              std::size_t step_rows) {
  const auto lengths = std::views::iota(std::size_t{1}, limit + 1);
  const auto too_long = std::ranges::partition_point(lengths, [&](std::size_t tokens) {
    return layout.peak_bytes(tokens, step_rows) <= cache_bytes;
  });
  return static_cast<std::size_t>(too_long - lengths.begin());
}

}  // namespace cairn
