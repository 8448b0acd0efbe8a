// On a real Vulkan driver. Each shader takes it seconds to compile, so the cases share their sizes.

#include "lavapipe/lavapipe.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "gpu/harness.h"

namespace cairn {
namespace {

using enum CacheType;

TEST(Lavapipe, RunsADenseModel) {
  const TestModel model(cache_recipe("qwen3"));
  EXPECT_LT(divergence(model.program, model.all_on(lavapipe()), {}, {128, 1, 1}), kMostDivergence);
}

TEST(Lavapipe, RunsAHybridModel) {
  const TestModel model(cache_recipe("qwen35"));
  EXPECT_LT(divergence(model.program, model.all_on(lavapipe()), {}, {128, 1, 1}), kMostDivergence);
}

TEST(Lavapipe, ReadsKvarnRecordsFoldedAndExpanded) {
  ModelRecipe recipe = cache_recipe("qwen3");
  recipe.layers = 1;
  const TestModel model(recipe);
  EXPECT_LT(divergence(model.program, model.all_on(lavapipe()), {{{kKvarn4, kKvarn3}}},
                       {128, 128, 128, 1, 1, 1, 1}),
            kMostDivergence);
}

TEST(Lavapipe, NamesTheLayerAndOpThatItCannotRun) {
  ModelRecipe recipe = cache_recipe("qwen35");
  recipe.layers = 4;
  recipe.delta_head_size = 16;
  const TestModel model(recipe);
  Placement placement = model.all_on(lavapipe());
  placement.layers[0].reset();
  const CacheLayout layout(model.program.state);
  EXPECT_THAT([&] { make_gpu_backend(model.program, layout, placement, {}); },
              testing::ThrowsMessage<Error>(testing::AllOf(
                  testing::HasSubstr("Vulkan0"), testing::HasSubstr("the delta net of layer 2"),
                  testing::HasSubstr("GATED_DELTA_NET"))));
  placement.cache_on_cpu = true;
  EXPECT_NO_THROW(gpu_memory(model.program, layout, placement, {}));
}

// Asking compiles no shader, so this covers what would take too long to run.
TEST(Lavapipe, HasTheOpsOfEveryArchitectureAndCacheType) {
  for (const char* name :
       {"llama", "qwen2", "qwen3moe", "qwen35moe", "qwen4exp", "gemma3", "gemma4-moe"}) {
    const TestModel model(tiny_recipe(name));
    EXPECT_NO_THROW(gpu_memory(model.program, CacheLayout(model.program.state),
                               model.all_on(lavapipe()), {.drafts = 8}))
        << name;
  }
  const TestModel model(cache_recipe("llama", 128));
  for (const CacheTypeInfo& info : cache_types()) {
    const CacheLayout layout(model.program.state, {{{info.type, info.type}}});
    EXPECT_NO_THROW(gpu_memory(model.program, layout, model.all_on(lavapipe()), {})) << info.name;
  }
}

}  // namespace
}  // namespace cairn
