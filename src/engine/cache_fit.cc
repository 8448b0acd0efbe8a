#include "engine/cache_fit.h"

#include <algorithm>
#include <array>

namespace cairn {
namespace {

using enum CacheType;

// Keys suffer more from rounding than values, so values give up a width first.
constexpr std::array kKvarnWidths = {kKvarn8, kKvarn6, kKvarn5, kKvarn4, kKvarn3, kKvarn2};
constexpr std::array kBlockWidths = {kQ80, kQ60, kQ50, kQ40, kQ30, kQ20};
constexpr std::array<std::size_t, 2> kTails = {1024, 128};

}  // namespace

bool can_store(const StateShape& shape, CacheType type) {
  return std::ranges::all_of(shape.own_layers(), [&](const KvShape& layer) {
    return describe(type).fits(layer.head_size);
  });
}

std::vector<CacheSettings> fit_ladder(const StateShape& shape) {
  std::vector<CacheSettings> ladder(1);
  const auto& widths = can_store(shape, kKvarn8) ? kKvarnWidths : kBlockWidths;
  if (!can_store(shape, widths.front())) {
    return ladder;
  }
  for (std::size_t rung = 0; rung < 2 * widths.size() - 1; ++rung) {
    for (const std::size_t tail : kTails) {
      ladder.push_back(
          {.layers = {{widths[rung / 2], widths[(rung + 1) / 2]}}, .tail_tokens = tail});
    }
  }
  return ladder;
}

}  // namespace cairn
