// Whatever is done to sequences, and however little room the device has, each row of logits is
// that of a cold run on the CPU.

#include <gtest/gtest.h>

#include <algorithm>

#include "gpu/random_operations.h"
#include "kv/remote_state.h"

namespace cairn {
namespace {

using enum CacheType;

// For the worst single row. One wrong key or state gives far more.
constexpr double kMostRowDivergence = 5e-3;
constexpr GpuLimits kRoomy = {
    .step_rows = 512, .outputs = 512, .cache_tokens = 4096, .sequences = 6};
// Steps are cut, and pages and states lose their slots all the time.
constexpr GpuLimits kCramped = {.step_rows = 50, .outputs = 12, .cache_tokens = 0, .sequences = 1};

void expect_agreement(const TestModel& model, const Placement& placement,
                      const CacheSettings& cache) {
  for (const GpuLimits& limits : {kRoomy, kCramped}) {
    EXPECT_LT(worst_of_random_operations(model.program, placement, cache, limits, 120),
              kMostRowDivergence)
        << limits.step_rows;
  }
}

void expect_agreement(const ModelRecipe& recipe, const CacheSettings& cache) {
  const TestModel model(recipe);
  expect_agreement(model, model.all_on(plain_device()), cache);
}

// Returns the last token's logits.
std::vector<float> append(Backend& backend, PagePool& pool, SequenceState& state,
                          std::span<const Token> tokens) {
  Step step(pool);
  step.add(state, tokens, Logits::kLast);
  const StepLogits logits = backend.run(std::move(step));
  return {logits[0].begin(), logits[0].end()};
}

TEST(DeviceCopies, OfARecordAreReplacedWhenACutSequenceRewritesIt) {
  const TestModel model(cache_recipe("llama", 32));
  const CacheSettings cache = {{{kQ80, kF16}}};
  PagePool pool(CacheLayout(model.program.state, cache));
  const auto backend = make_gpu_backend(model.program, pool.layout(), model.all_on(plain_device()),
                                        {}, one_thread());
  const auto old_tokens = random_tokens(kPageTokens + 1, model.program.vocabulary_size, 1);
  auto new_tokens = random_tokens(kPageTokens + 1, model.program.vocabulary_size, 2);
  new_tokens.front() = old_tokens.front();

  SequenceState state;
  append(*backend, pool, state, std::span(old_tokens).first(kPageTokens));
  append(*backend, pool, state, std::span(old_tokens).last(1));
  state = state.prefix(pool.layout(), 1);
  append(*backend, pool, state, std::span(new_tokens).subspan(1, kPageTokens - 1));
  const auto logits = append(*backend, pool, state, std::span(new_tokens).last(1));
  const LogitRows truth = run_tokens(*make_cpu_backend(model.program), new_tokens, 512, cache);
  EXPECT_LT(mean_divergence({truth.back()}, {logits}), kMostRowDivergence);
}

TEST(DeviceCopies, OfARecurrentStateReachTheHostOnlyWhenItAsks) {
  const TestModel model(cache_recipe("qwen35"));
  PagePool pool{CacheLayout(model.program.state)};
  const auto backend = make_gpu_backend(model.program, pool.layout(), model.all_on(plain_device()),
                                        {}, one_thread());
  SequenceState state;
  for (const Token token : {1, 2, 3, 4, 5, 6}) {
    append(*backend, pool, state, {&token, 1});
  }
  const auto is_untouched = [&] {
    return std::ranges::all_of(std::span(state.recurrent()->data(), state.recurrent()->size()),
                               [](std::byte byte) { return byte == std::byte{}; });
  };
  EXPECT_TRUE(is_untouched());
  bring_home(state.recurrent());
  EXPECT_FALSE(is_untouched());
}

TEST(RandomOperations, OnADenseModel) {
  expect_agreement(cache_recipe("llama", 16), {});
}

TEST(RandomOperations, OnBlockTypes) {
  ModelRecipe recipe = cache_recipe("llama", 32);
  recipe.layers = 1;
  recipe.rope_dims = 2;
  expect_agreement(recipe, {{{kQ80, kQ80}}});
  expect_agreement(recipe, {{{kQ50, kQ41}}});
  expect_agreement(recipe, {{{kQ40, kQ40}}, 40, kF16, true});
}

TEST(RandomOperations, OnAHybridModelWithKvarn) {
  expect_agreement(cache_recipe("qwen35"), {{{kKvarn8, kKvarn6}}});
}

TEST(RandomOperations, OnAHybridModelOverTheCpuAndTwoDevices) {
  ModelRecipe recipe = cache_recipe("qwen35moe", 16);
  recipe.layers = 6;
  recipe.experts = recipe.used_experts = 2;
  recipe.expert_width = 32;
  const TestModel model(recipe);
  expect_agreement(model, {{plain_device(), plain_device()}, {{}, 0, 0, 0, 1, 1}, 1, 3}, {});
}

TEST(RandomOperations, OnSparseAttentionAndStreams) {
  ModelRecipe recipe = cache_recipe("qwen4exp", 16);
  recipe.experts = recipe.used_experts = 2;
  recipe.expert_width = 32;
  // Every block, since rounding would else choose others in some rows.
  recipe.selected_tokens = 1024;
  expect_agreement(recipe, {});
}

TEST(RandomOperations, OnWindowsAndSharedLayers) {
  ModelRecipe recipe = tiny_recipe("gemma4");
  recipe.width = recipe.ffn_width = recipe.head_size = recipe.window_head_size = 32;
  const TestModel model(recipe);
  Placement placement = model.all_on(plain_device());
  placement.devices.push_back(plain_device());
  placement.layers.back() = 1;
  expect_agreement(model, placement, {});
}

}  // namespace
}  // namespace cairn
