// What a device is given to hold, and what happens when it or a step fails.

#include <gmock/gmock.h>

#include <filesystem>

#include "base/error.h"
#include "gpu/harness.h"

namespace cairn {
namespace {

using enum CacheType;

DeviceBytes bytes_for(const TestModel& model, const CacheSettings& cache, std::size_t context,
                      std::size_t step_rows = 32) {
  return gpu_memory(model.program, CacheLayout(model.program.state, cache),
                    model.all_on(plain_device()), {step_rows, 1, 0, context, context, 1})
      .devices.at(0);
}

ErrorCode code_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.code();
  }
  throw std::logic_error("nothing was thrown");
}

TEST(GpuMemory, KeepsRecordsCompressed) {
  const TestModel model(cache_recipe("llama", 128));
  constexpr std::size_t kTokens = 65536;
  const double values = 2 * 2 * 2 * 128 * kTokens;  // Sides, layers, heads and channels.
  for (const auto& [type, bits] : {std::pair(kF16, 16.0),
                                   {kQ80, 8.5},
                                   {kQ40, 4.5},
                                   {kKvarn8, 8.875},
                                   {kKvarn6, 7.0},
                                   {kKvarn4, 4.875},
                                   {kKvarn3, 3.75},
                                   {kKvarn2, 2.625}}) {
    const CacheSettings cache = {{{type, type}}};
    const std::size_t more =
        bytes_for(model, cache, 2 * kTokens).cache - bytes_for(model, cache, kTokens).cache;
    EXPECT_DOUBLE_EQ(8 * static_cast<double>(more) / values, bits) << describe(type).name;
  }
}

TEST(GpuMemory, ExpandsOneHeadAtATime) {
  const auto scratch_per_token = [](std::size_t heads) {
    ModelRecipe recipe = cache_recipe("llama", 128);
    recipe.heads = recipe.kv_heads = heads;
    const TestModel model(recipe);
    const CacheSettings cache = {{{kKvarn4, kKvarn4}}};
    return (bytes_for(model, cache, 131072).scratch - bytes_for(model, cache, 65536).scratch) /
           65536;
  };
  // A head's keys and values in F32, and both again in F16 beside the mask.
  for (const std::size_t heads : {2U, 32U}) {
    EXPECT_LE(scratch_per_token(heads), 2 * 128 * (4 + 2) + 32 * 2) << heads;
  }
}

TEST(GpuMemory, HoldsOnlyAWindowOfWindowLayers) {
  ModelRecipe recipe = tiny_recipe("gemma3");
  recipe.attention_interval = recipe.layers + 1;
  const TestModel model(recipe);
  EXPECT_EQ(bytes_for(model, {}, 1024).cache, bytes_for(model, {}, 65536).cache);
}

TEST(GpuMemory, GivesWindowLayersFewSlotsForBranches) {
  ModelRecipe recipe = tiny_recipe("gemma3");
  recipe.attention_interval = recipe.layers + 1;
  recipe.window = 1024;
  const TestModel model(recipe);
  // Nine for the window, five for the step, two for branches and one for waste.
  EXPECT_EQ(bytes_for(model, {}, 65536, 512).cache,
            17 * CacheLayout(model.program.state).record_bytes());
}

TEST(GpuMemory, LeavesTheHostOnlyItsOwnWeights) {
  const TestModel model(tiny_recipe("qwen3moe"));
  const CacheLayout layout(model.program.state);
  Placement placement = model.all_on(plain_device());
  const GpuMemory full = gpu_memory(model.program, layout, placement, {});
  EXPECT_EQ(full.host_weights, 0);

  placement.cpu_expert_layers = 1;
  const GpuMemory less = gpu_memory(model.program, layout, placement, {});
  const ModelRecipe recipe = tiny_recipe("qwen3moe");
  const std::size_t experts =
      3 * recipe.experts * recipe.expert_width * recipe.width * sizeof(float);
  EXPECT_EQ(full.devices[0].weights - less.devices[0].weights, experts);
  EXPECT_GE(less.host_weights, experts);
}

TEST(GpuFailures, ACacheThatCannotBeAllocatedIsAnError) {
  const TestModel model(cache_recipe("qwen35"));
  // More than any address space.
  const GpuLimits limits = {.sequences = std::size_t{1} << 43};
  Placement placement = model.all_on(plain_device());
  placement.layers.back().reset();
  EXPECT_EQ(code_of([&] {
              make_gpu_backend(model.program, CacheLayout(model.program.state), placement, limits);
            }),
            ErrorCode::kOutOfMemory);
}

TEST(GpuFailures, AStepBeyondWhatWasPreparedIsRefused) {
  const TestModel model(cache_recipe("qwen35"));
  const CacheLayout layout(model.program.state);
  const auto backend = make_gpu_backend(model.program, layout, model.all_on(plain_device()),
                                        {.context = 128, .cache_tokens = 128}, one_thread());
  const auto tokens = random_tokens(300, model.program.vocabulary_size);
  EXPECT_EQ(code_of([&] { run_tokens(*backend, tokens); }), ErrorCode::kContextOverflow);
  EXPECT_EQ(code_of([&] { run_tokens(*backend, {tokens.data(), 9}, 9, {{{kQ80, kQ80}}}); }),
            ErrorCode::kInvalidArgument);
}

TEST(GpuFailures, AFailedStepChangesNoSequence) {
  ModelRecipe recipe = cache_recipe("qwen35moe", 16);
  recipe.layers = 4;
  const TestModel model(recipe);
  const auto tokens = random_tokens(30, recipe.vocabulary_size);
  const LogitRows truth = run_tokens(*make_cpu_backend(model.program), tokens);
  PagePool pool{CacheLayout(model.program.state)};
  Placement placement = model.all_on(plain_device());
  placement.layers.front().reset();
  // Each layer's experts come from the file, whose end the test can take away.
  placement.cpu_expert_layers = recipe.layers;
  CpuOptions cpu = one_thread();
  cpu.expert_bytes = 0;
  const auto backend =
      make_gpu_backend(model.program, pool.layout(), placement, {.step_rows = 4}, cpu);
  SequenceState state;
  const auto append = [&](std::span<const Token> more) {
    Step step(pool);
    step.add(state, more, Logits::kLast);
    const StepLogits logits = backend->run(std::move(step));
    return std::vector<float>(logits[0].begin(), logits[0].end());
  };
  append(std::span(tokens).first(29));

  const std::filesystem::path& path = model.file->path();
  const std::filesystem::path spare = model.folder / "spare.gguf";
  std::filesystem::copy_file(path, spare);
  const std::size_t runs = device_graph_runs(*backend);
  std::filesystem::resize_file(path, model.file->size_bytes() * 3 / 4);
  EXPECT_EQ(code_of([&] { append(std::vector<Token>(10, 7)); }), ErrorCode::kIo);
  EXPECT_GE(device_graph_runs(*backend), runs + 3);
  std::filesystem::copy_file(spare, path, std::filesystem::copy_options::overwrite_existing);
  EXPECT_LT(mean_divergence({truth.back()}, {append(std::span(tokens).last(1))}), kMostDivergence);
}

}  // namespace
}  // namespace cairn
