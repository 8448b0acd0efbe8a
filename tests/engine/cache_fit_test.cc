#include "engine/cache_fit.h"

#include <gtest/gtest.h>

#include "engine/engine_options.h"

namespace cairn {
namespace {

using enum CacheType;

TEST(ContextThatFits, CountsWholePagesAndTheRecurrentState) {
  const CacheLayout layout({{{1, 16}}, {1000}});
  const auto fitting = [&](std::size_t bytes, std::size_t limit) {
    return context_that_fits(layout.shape(), {.context = limit, .cache_bytes = bytes});
  };
  const std::size_t two_pages = layout.sequence_bytes(2 * kPageTokens);
  EXPECT_EQ(fitting(two_pages, 1000), 2 * kPageTokens);
  EXPECT_EQ(fitting(two_pages - 1, 1000), kPageTokens);
  EXPECT_EQ(fitting(two_pages, 200), 200);
  EXPECT_EQ(fitting(layout.record_bytes(), 1000), 0);
}

TEST(ContextThatFits, CountsNoRecordsWhereTheTailCoversTheContext) {
  const StateShape shape = {{{1, 64}}, {}};
  const EngineOptions options = {.cache_bytes = CacheLayout(shape).sequence_bytes(1024),
                                 .cache = {.layers = {{kKvarn4, kKvarn4}}, .tail_tokens = 1024}};
  EXPECT_EQ(context_that_fits(shape, options), 1024);
}

TEST(FitLadder, FallsFromF16ToTheSmallestTypeThatSuitsTheHeads) {
  for (const auto& [head_size, smallest] :
       {std::pair<std::size_t, CacheType>{128, kKvarn2}, {96, kQ20}, {40, kF16}}) {
    const StateShape shape = {{{2, 64}, {2, head_size}}, {}};
    const std::vector<CacheSettings> ladder = fit_ladder(shape);
    EXPECT_EQ(ladder.front(), CacheSettings{});
    EXPECT_EQ(ladder.back().layers.front(), (LayerTypes{smallest, smallest}));
    std::size_t previous = PagePool::kUnlimited;
    for (const CacheSettings& rung : ladder) {
      const std::size_t bytes = EngineOptions{.context = 65536, .cache = rung}.bytes_needed(shape);
      EXPECT_LT(bytes, previous);
      EXPECT_GE(describe(rung.layers[0].keys).bits, describe(rung.layers[0].values).bits);
      previous = bytes;
    }
  }
}

}  // namespace
}  // namespace cairn
