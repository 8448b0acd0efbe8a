#include <gtest/gtest.h>

#include <algorithm>

#include "drafters/drafting_model.h"
#include "gpu/harness.h"
#include "support/generated_drafter.h"

namespace cairn {
namespace {

using enum CacheType;

void expect_drafts_as_on_the_cpu(const std::string& architecture, const std::string& shape) {
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.layers = std::max<std::size_t>(recipe.layers, 6);
  const TestModel target(recipe);
  const auto sidecar = target.folder.path() / "drafter.gguf";
  generated_drafter(shape, *target.file).write(sidecar);
  DraftingModel model(target.folder.path() / "model.gguf", sidecar);
  // The drafts cross into another page.
  const auto tokens = random_tokens(127, recipe.vocabulary_size);
  const DraftTrace truth = model.draft(tokens, 3);

  const Placement full = target.all_on(plain_device());
  Placement partial = full;
  std::fill_n(partial.layers.begin(), 3, Place());
  Placement drafts_on_cpu = full;
  drafts_on_cpu.draft_on_cpu = true;
  for (const Placement& placement : {full, partial, drafts_on_cpu}) {
    model.backend =
        make_gpu_backend(model.program, CacheLayout(model.program.state), placement,
                         {.step_rows = 100, .outputs = 2, .context = 256}, one_thread());
    const DraftTrace trace = model.draft(tokens, 3);
    EXPECT_EQ(trace.tokens, truth.tokens);
    EXPECT_LT(mean_divergence(truth.logits, trace.logits), kMostDivergence);
  }
}

class Drafters : public testing::TestWithParam<std::string> {};

TEST_P(Drafters, ProposeAsOnTheCpu) {
  expect_drafts_as_on_the_cpu(GetParam() == "assistant" ? "gemma4" : "qwen35", GetParam());
}

TEST(SparseMtpHead, ProposesAsOnTheCpu) {
  expect_drafts_as_on_the_cpu("qwen4exp", "mtp-sidecar");
}

INSTANTIATE_TEST_SUITE_P(Gpu, Drafters,
                         testing::Values("mtp-sidecar", "assistant", "eagle3", "eagle3-normed",
                                         "dflash", "dflash-windows", "dflash2", "dspark"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST(SeparateDraftModel, RunsOnTheDeviceWithItsOwnCache) {
  TestModel target(tiny_recipe("qwen3"));
  const TestModel draft(cache_recipe("qwen35"));
  target.program.sides.push_back(draft.program);
  CacheSettings cache;
  cache.draft_types = {kQ80, kQ80};
  const auto backend = make_gpu_backend(target.program, CacheLayout(target.program.state, cache),
                                        target.all_on(plain_device()), {}, one_thread());
  const auto tokens = random_tokens(40, draft.program.vocabulary_size);
  const CacheSettings own = {{cache.draft_types}};
  EXPECT_LT(mean_divergence(run_tokens(*make_cpu_backend(draft.program), tokens, 10, own),
                            run_tokens(backend->side(0), tokens, 10, own)),
            kMostDivergence);
  EXPECT_EQ(device_graph_runs(*backend), 4);
}

}  // namespace
}  // namespace cairn
