// One sequence gives the CPU back end's logits, wherever its layers run and however it is cached.

#include <gtest/gtest.h>

#include <algorithm>

#include "gpu/harness.h"

namespace cairn {
namespace {

using enum CacheType;

constexpr std::initializer_list<std::size_t> kShortRun = {150, 1, 1, 7, 40, 1};
// Far enough that records lie behind a sink and a tail.
constexpr std::initializer_list<std::size_t> kLongRun = {100, 250, 30, 1, 1, 5, 16, 1, 60, 1, 9};

class Architectures : public testing::TestWithParam<std::string> {};

TEST_P(Architectures, AgreeInEveryPlacement) {
  const TestModel model(tiny_recipe(GetParam()));
  const Placement full = model.all_on(plain_device());
  Placement partial = full;
  partial.layers.front().reset();
  Placement headless = full;
  headless.head.reset();
  Placement split = full;
  split.devices.push_back(plain_device());
  split.layers.back() = split.head = 1;
  Placement cpu_experts = full;
  cpu_experts.cpu_expert_layers = full.layers.size();
  Placement cpu_cache = full;
  cpu_cache.cache_on_cpu = true;
  int index = 0;
  for (const Placement& placement : {full, partial, headless, split, cpu_experts, cpu_cache}) {
    EXPECT_LT(divergence(model.program, placement, {}, kShortRun), kMostDivergence) << index++;
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, Architectures,
                         testing::Values("llama", "qwen2", "qwen3", "qwen35", "qwen3moe",
                                         "qwen35moe", "qwen4exp", "gemma3", "gemma4", "gemma4-moe"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST(Weights, AgreeWhenQuantised) {
  for (const char* tag : {"F16", "Q8_0", "Q4_K_M"}) {
    ModelRecipe recipe = tiny_recipe("qwen3");
    recipe.quantization = tag;
    recipe.ffn_width = 256;
    const TestModel model(recipe);
    EXPECT_LT(divergence(model.program, model.all_on(plain_device()), {}, kShortRun),
              kMostDivergence)
        << tag;
  }
}

TEST(Ropes, AgreeWhenScaledOrPartial) {
  for (const char* scaling : {"linear", "yarn", "llama3"}) {
    ModelRecipe recipe = tiny_recipe("llama");
    recipe.rope_scaling = scaling;
    recipe.rope_original_context = 64;
    recipe.rope_dims = 8;
    const TestModel model(recipe);
    EXPECT_LT(divergence(model.program, model.all_on(plain_device()), {}, kShortRun),
              kMostDivergence)
        << scaling;
  }
}

class CacheTypes : public testing::TestWithParam<CacheTypeInfo> {};

// With one layer and whole angles, both back ends encode the same rows. Else a small difference
// would now and then round to another code, which at two bits is a large step.
TEST_P(CacheTypes, AgreeWithAndWithoutATail) {
  ModelRecipe recipe = cache_recipe("llama", 128);
  recipe.layers = 1;
  recipe.rope_dims = 2;
  const TestModel model(recipe);
  const CacheType type = GetParam().type;
  for (const std::size_t tail : {0U, 150U}) {
    EXPECT_LT(
        divergence(model.program, model.all_on(plain_device()), {{{type, type}}, tail}, kLongRun),
        kMostDivergence)
        << tail;
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, CacheTypes,
                         testing::ValuesIn(cache_types().begin(), cache_types().end()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(MixedCaches, AgreeAtEveryHeadSize) {
  const std::vector<CacheSettings> caches = {{{{kKvarn6, kKvarn3}}},
                                             {{{kF16, kKvarn4}}},
                                             {{{kKvarn3, kQ41}}},
                                             {{{kQ80, kF16}}, 0, kF16, true}};
  for (const std::size_t head_size : {64U, 256U}) {
    const TestModel model(cache_recipe("qwen35", head_size));
    for (std::size_t index = 0; index < caches.size(); ++index) {
      EXPECT_LT(divergence(model.program, model.all_on(plain_device()), caches[index], kLongRun),
                kMostDivergence)
          << head_size << " " << index;
    }
  }
}

TEST(Windows, AgreeWithRecordsAndSharedLayers) {
  ModelRecipe recipe = tiny_recipe("gemma4");
  recipe.window = 200;
  const TestModel model(recipe);
  Placement split = model.all_on(plain_device());
  split.devices.push_back(plain_device());
  split.layers.back() = 1;
  for (const Placement& placement : {model.all_on(plain_device()), split}) {
    for (const LayerTypes types : {LayerTypes{kKvarn8, kKvarn8}, LayerTypes{kQ80, kF16}}) {
      EXPECT_LT(divergence(model.program, placement, {{types}}, kLongRun), kMostDivergence);
    }
  }
}

}  // namespace
}  // namespace cairn
