#include "gpu/harness.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "lavapipe/lavapipe.h"

namespace cairn {
namespace {

LogitRows run_steps(Backend& backend, const CacheLayout& layout, std::span<const Token> tokens,
                    const std::vector<std::size_t>& steps) {
  PagePool pool(layout);
  SequenceState state;
  LogitRows rows;
  for (const std::size_t count : steps) {
    Step step(pool);
    step.add(state, tokens.subspan(state.length(), count), Logits::kAll);
    const StepLogits logits = backend.run(std::move(step));
    for (std::size_t row = 0; row < logits.size(); ++row) {
      rows.emplace_back(logits[row].begin(), logits[row].end());
    }
  }
  return rows;
}

}  // namespace

ggml_backend_dev_t plain_device() {
  // ggml's registry starts Vulkan, which must find only the software device.
  lavapipe();
  return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
}

TestModel::TestModel(const ModelRecipe& recipe) {
  write_generated_model(recipe, folder.path() / "model.gguf");
  file = std::make_unique<ModelFile>(folder.path() / "model.gguf");
  program = load_program(*file);
}

Placement TestModel::all_on(ggml_backend_dev_t device) const {
  return {{device}, std::vector<Place>(program.layer_starts.size(), 0), 0};
}

ModelRecipe cache_recipe(std::string_view architecture, std::size_t head_size) {
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.width = recipe.ffn_width = 32;
  recipe.heads = 4;
  recipe.kv_heads = 2;
  recipe.head_size = head_size;
  recipe.delta_value_heads = 4;
  return recipe;
}

double divergence(const Program& program, const Placement& placement, const CacheSettings& cache,
                  const std::vector<std::size_t>& steps) {
  const auto tokens =
      random_tokens(std::reduce(steps.begin(), steps.end()), program.vocabulary_size);
  const CacheLayout layout(program.state, cache);
  const GpuLimits limits = {512, 512, 0, tokens.size(), tokens.size(), 1};
  const auto backend = make_gpu_backend(program, layout, placement, limits, one_thread());
  const LogitRows logits = run_steps(*backend, layout, tokens, steps);
  EXPECT_GE(device_graph_runs(*backend), steps.size());
  const LogitRows truth =
      run_steps(*make_cpu_backend(program, one_thread()), layout, tokens, steps);

  // The worse of two means, since decoding takes another route than prefill and has few rows.
  double worst = 0;
  for (const bool few : {true, false}) {
    LogitRows ours;
    LogitRows theirs;
    std::size_t row = 0;
    for (const std::size_t count : steps) {
      for (const std::size_t end = row + count; row < end; ++row) {
        if ((count <= 16) == few) {
          ours.push_back(logits[row]);
          theirs.push_back(truth[row]);
        }
      }
    }
    const double mean = mean_divergence(theirs, ours);
    worst = mean <= worst ? worst : mean;
    EXPECT_FALSE(std::isnan(mean));
  }
  return worst;
}

}  // namespace cairn
