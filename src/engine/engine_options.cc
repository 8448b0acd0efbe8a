#include "engine/engine_options.h"

#include <algorithm>
#include <ranges>

namespace cairn {

std::size_t context_that_fits(const StateShape& shape, EngineOptions options) {
  const auto lengths = std::views::iota(std::size_t{1}, options.context + 1);
  // Each length has its own layout, since a tail may cover a short context.
  const auto too_long = std::ranges::partition_point(lengths, [&](std::size_t tokens) {
    options.context = tokens;
    return options.bytes_needed(shape) <= options.cache_bytes;
  });
  return static_cast<std::size_t>(too_long - lengths.begin());
}

}  // namespace cairn
