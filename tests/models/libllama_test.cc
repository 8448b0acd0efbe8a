#include "oracle/libllama.h"

#include <gtest/gtest.h>

#include <iostream>
#include <string>

#include "support/generated_model.h"

namespace cairn {
namespace {

// Crosses a page edge.
constexpr std::size_t kTokens = 150;

double divergence_in_f16(ModelRecipe recipe, const RopeOverrides& rope = {},
                         const ModelRecipe* same_for_libllama = nullptr) {
  const TemporaryFolder folder;
  ModelRecipe theirs = same_for_libllama != nullptr ? *same_for_libllama : recipe;
  recipe.weight_type = theirs.weight_type = GGML_TYPE_F16;
  write_generated_model(recipe, folder.path() / "ours.gguf");
  write_generated_model(theirs, folder.path() / "theirs.gguf");
  const auto tokens = random_tokens(kTokens, recipe.vocabulary_size);
  const double divergence =
      mean_divergence(libllama_logits(folder.path() / "theirs.gguf", tokens),
                      cairn_logits(folder.path() / "ours.gguf", tokens, {}, rope));
  std::cout << "divergence " << divergence << "\n";
  return divergence;
}

class EachArchitecture : public testing::TestWithParam<std::string> {};

TEST_P(EachArchitecture, MatchesLibllamaWithF16Weights) {
  EXPECT_LT(divergence_in_f16(tiny_recipe(GetParam())), 1e-4);
}

TEST_P(EachArchitecture, RoundsQuantisedProductsAsWellAsLibllama) {
  for (const std::string tag : {"Q8_0", "Q4_K_M"}) {
    ModelRecipe recipe = tiny_recipe(GetParam());
    recipe.quantization = tag;
    if (tag == "Q4_K_M") {
      // Some rows are whole super-blocks, and the others need a stand-in type.
      recipe.width = 256;
      recipe.head_size = GetParam() == "qwen2" ? 64 : recipe.head_size;
    }
    const TemporaryFolder folder;
    write_generated_model(recipe, folder.path() / "model.gguf");
    const Distances distances = distances_from_f32(folder.path() / "model.gguf",
                                                   random_tokens(kTokens, recipe.vocabulary_size));
    std::cout << tag << " distance ratio " << distances.cairn / distances.libllama << "\n";
    EXPECT_LT(distances.cairn, 1.2 * distances.libllama) << tag;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, EachArchitecture,
                         testing::Values("llama", "qwen2", "qwen3", "qwen35"),
                         [](const auto& test) { return test.param; });

TEST(Llama, MatchesLibllamaWithEachRopeScaling) {
  for (const char* scaling : {"linear", "yarn", "llama3"}) {
    ModelRecipe recipe = tiny_recipe("llama");
    recipe.rope_scaling = scaling;
    recipe.rope_original_context = 256;
    EXPECT_LT(divergence_in_f16(recipe), 1e-4) << scaling;
  }
}

TEST(Llama, MatchesLibllamaWithBiases) {
  ModelRecipe recipe = tiny_recipe("llama");
  recipe.attention_biases = true;
  EXPECT_LT(divergence_in_f16(recipe), 1e-4);
}

TEST(RopeFlags, ActAsTheSameSettingsInTheFileWould) {
  ModelRecipe scaled = tiny_recipe("qwen3");
  scaled.rope_scaling = "yarn";
  scaled.rope_base = 5000;
  const RopeOverrides flags{RopeScaling::kYarn, 5000, scaled.rope_factor,
                            scaled.rope_original_context};
  EXPECT_LT(divergence_in_f16(tiny_recipe("qwen3"), flags, &scaled), 1e-4);
  EXPECT_GT(divergence_in_f16(tiny_recipe("qwen3"), {}, &scaled), 1e-2);
}

}  // namespace
}  // namespace cairn
