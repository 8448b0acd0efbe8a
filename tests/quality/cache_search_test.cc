#include "quality/cache_search.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace cairn {
namespace {

constexpr std::size_t kLayers = 32;
constexpr double kLimit = 0.01;

// Error that falls fourfold a bit, on a floor that any compression brings.
struct SyntheticModel {
  StateShape shape = {std::vector<KvShape>(kLayers, {4, 128}), {}};
  std::vector<double> keys = std::vector<double>(kLayers, 0.1);
  std::vector<double> values = std::vector<double>(kLayers, 0.1);
  std::vector<std::size_t> stubborn_keys = {};  // Layers that fail at any width but F16.
  double floor = 0.001;

  double divergence(const std::vector<LayerTypes>& layers) const {
    const auto error = [](CacheType type) {
      return type == CacheType::kF16 ? 0 : std::pow(0.25, describe(type).bits);
    };
    double total = floor;
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      total +=
          keys[layer] * error(layers[layer].keys) + values[layer] * error(layers[layer].values);
    }
    for (const std::size_t layer : stubborn_keys) {
      total += layers[layer].keys == CacheType::kF16 ? 0 : 0.2;
    }
    return total;
  }

  SearchResult search(std::size_t runs = 24, double limit = kLimit) const {
    return search_cache(shape, limit, runs,
                        [&](const Trial& trial) { return divergence(trial.layers); });
  }

  double bits_per_value(const Trial& trial) const {
    const CacheLayout layout(shape, {.layers = trial.layers});
    EXPECT_EQ(trial.page_bytes, layout.record_bytes());
    return 16.0 * static_cast<double>(trial.page_bytes) /
           static_cast<double>(CacheLayout(shape).record_bytes());
  }
};

const Trial& best(const SearchResult& result) {
  return result.trials[result.best];
}

TEST(WidthSlots, CountAWindowByItsShareOfTheContextAndSkipWhatNeedsNoRecords) {
  const KvShape full{1, 64};
  const StateShape shape{{full, {1, 64, 512}, {1, 64, 128}, {1, 64, 0, true}}, {}};
  const WidthSlots slots(shape, {.context = 2048});
  EXPECT_EQ(slots.size(), 4);
  EXPECT_EQ(slots.types(slots.uniform(0)).size(), 3);
  const std::size_t page = CacheLayout({{full}, {}}).record_bytes();
  EXPECT_EQ(slots.bytes(slots.uniform(kExactRung)), page + page / 4 + page / 16);
  EXPECT_EQ(WidthSlots(shape, {{.window_tail_tokens = 400}}).size(), 2);
}

TEST(CacheSearch, EqualLayersLandBetweenTwoUniformWidths) {
  // 6.4 / 4^bits is 0.025 at 4 bits and 0.00625 at 5, so 10 of the 64 slots can stay at 4.
  const SyntheticModel model;
  const double bits = model.bits_per_value(best(model.search()));
  EXPECT_GT(bits, 5.2);
  EXPECT_LT(bits, 5.3);
}

TEST(CacheSearch, SensitiveKeysGetMoreBitsThanValues) {
  SyntheticModel model;
  model.values.assign(kLayers, 0.1 / 16);
  const Trial chosen = best(model.search());
  for (const LayerTypes& layer : chosen.layers) {
    EXPECT_GT(describe(layer.keys).bits, describe(layer.values).bits);
  }
  EXPECT_LT(model.bits_per_value(chosen), 4.4);
}

TEST(CacheSearch, OnlyTheKeysThatMustStayF16Do) {
  for (std::size_t layer = 0; layer < kLayers; ++layer) {
    for (const bool at_any_width : {false, true}) {
      SyntheticModel model;
      if (at_any_width) {
        model.stubborn_keys = {layer};
      } else {
        model.keys[layer] = 5000;
      }
      const Trial chosen = best(model.search());
      for (std::size_t other = 0; other < kLayers; ++other) {
        EXPECT_EQ(chosen.layers[other].keys == CacheType::kF16, other == layer) << layer;
      }
      EXPECT_LT(model.bits_per_value(chosen), 5.8) << layer;
    }
  }
}

TEST(CacheSearch, TwoStubbornLayersAreFoundWithMoreRuns) {
  SyntheticModel model;
  model.stubborn_keys = {3, 27};
  EXPECT_LT(model.bits_per_value(best(model.search(40))), 5.8);
}

TEST(CacheSearch, ALimitBelowTheNoiseFloorLeavesF16) {
  const SearchResult result = SyntheticModel().search(24, 0.0005);
  EXPECT_EQ(best(result).kind, TrialKind::kExact);
  EXPECT_EQ(best(result).layers, std::vector<LayerTypes>(kLayers));
}

TEST(CacheSearch, ItStopsWhenTheNarrowestWidthPasses) {
  const SearchResult result = SyntheticModel().search(24, 1);
  EXPECT_EQ(best(result).layers.front().keys, CacheType::kKvarn2);
  EXPECT_EQ(result.trials.size(), 3);
}

TEST(CacheSearch, HeadsThatRuleOutKvarnGetBlockTypesOrF16) {
  SyntheticModel model;
  model.shape.kv_layers.assign(kLayers, {4, 96});
  model.shape.kv_layers[1].head_size = 40;
  const Trial chosen = best(model.search());
  EXPECT_EQ(describe(chosen.layers[0].keys).family, CacheFamily::kBlock);
  EXPECT_EQ(chosen.layers[1], LayerTypes());
  EXPECT_LT(model.bits_per_value(chosen), 6);
}

TEST(CacheSearch, UnderNoiseItKeepsItsBudgetAndChoosesTheSmallestThatPassed) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> spread(0, 1);
  for (std::size_t round = 0; round < 120; ++round) {
    SyntheticModel model;
    for (double& weight : model.keys) {
      weight *= std::pow(spread(random), 3);
    }
    const std::size_t budget = 1 + round % 30;
    const double limit = kLimit * spread(random);
    std::size_t runs = 0;
    std::size_t smallest = CacheLayout(model.shape).record_bytes();
    const SearchResult result = search_cache(model.shape, limit, budget, [&](const Trial& trial) {
      ++runs;
      const double measured = model.divergence(trial.layers) * std::pow(spread(random), 0.3);
      smallest = measured <= limit ? std::min(smallest, trial.page_bytes) : smallest;
      return measured;
    });
    EXPECT_LE(runs, budget);
    EXPECT_EQ(best(result).page_bytes, smallest);
  }
}

}  // namespace
}  // namespace cairn
