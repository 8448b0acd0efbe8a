#include "oracle/libllama.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <string>

#include "support/generated_model.h"

namespace cairn {
namespace {

// They cross a page edge, and go well beyond a window. Rounding now and then picks another
// expert, which takes more tokens to average out.
std::vector<Token> tokens_for(const ModelRecipe& recipe) {
  return random_tokens((recipe.experts > 0 ? 450 : 150) + recipe.window, recipe.vocabulary_size);
}

double divergence_in_f16(ModelRecipe recipe, const RopeOverrides& rope = {},
                         const ModelRecipe* same_for_libllama = nullptr) {
  const TemporaryFolder folder;
  ModelRecipe theirs = same_for_libllama != nullptr ? *same_for_libllama : recipe;
  recipe.weight_type = theirs.weight_type = GGML_TYPE_F16;
  write_generated_model(recipe, folder.path() / "ours.gguf");
  write_generated_model(theirs, folder.path() / "theirs.gguf");
  const auto tokens = tokens_for(recipe);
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
    const Distances distances =
        distances_from_f32(folder.path() / "model.gguf", tokens_for(recipe));
    std::cout << tag << " distance ratio " << distances.cairn / distances.libllama << "\n";
    EXPECT_LT(distances.cairn, 1.2 * distances.libllama) << tag;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, EachArchitecture,
                         testing::Values("llama", "qwen2", "qwen3", "qwen35", "qwen3moe",
                                         "qwen35moe", "gemma3", "gemma4", "gemma4-moe"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST(FusedTensors, MatchLibllama) {
  ModelRecipe recipe = tiny_recipe("qwen3moe");
  recipe.fused_attention = true;
  EXPECT_LT(divergence_in_f16(recipe), 1e-4);
  recipe = tiny_recipe("qwen35moe");
  recipe.fused_experts = true;
  EXPECT_LT(divergence_in_f16(recipe), 1e-4);
}

TEST(Gemma3, MatchesLibllamaWithoutAWindow) {
  ModelRecipe recipe = tiny_recipe("gemma3");
  recipe.window = 0;
  recipe.soft_cap = 4;
  EXPECT_LT(divergence_in_f16(recipe), 1e-4);
}

TEST(Gemma3, ScalesScoresAsLibllamaDoesAtTheDepthOfThe27BModel) {
  ModelRecipe recipe = tiny_recipe("gemma3");
  recipe.layers = 62;
  recipe.width = 64;
  recipe.ffn_width = 32;
  recipe.heads = 1;
  recipe.kv_heads = 1;
  recipe.head_size = 16;
  EXPECT_LT(divergence_in_f16(recipe), 1e-4);
}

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
