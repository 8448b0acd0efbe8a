#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "cpu/reference_backend.h"
#include "oracle/logits.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

void expect_the_reference_logits(const ModelRecipe& recipe) {
  const TemporaryFolder folder;
  write_generated_model(recipe, folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  const Program program = load_program(file);
  const auto tokens = random_tokens(270, recipe.vocabulary_size);
  const LogitRows expected = run_tokens(*make_reference_backend(program), tokens, 100);
  for (const std::string& name : cpu_instruction_sets()) {
    const LogitRows actual = run_tokens(*make_cpu_backend(program, {2, name}), tokens);
    // Not 0, since a key that is off in its last bit may round to the next F16.
    EXPECT_LT(mean_divergence(expected, actual), 1e-6) << name;
  }
}

TEST(CpuBackend, MatchesTheReferenceOnEachArchitecture) {
  for (const char* architecture : {"llama", "qwen2", "qwen3", "qwen35", "qwen3moe", "qwen35moe",
                                   "gemma3", "gemma4", "gemma4-moe"}) {
    SCOPED_TRACE(architecture);
    expect_the_reference_logits(tiny_recipe(architecture));
  }
}

TEST(CpuBackend, MatchesTheReferenceWhenNoSizeIsAWholeVector) {
  for (const char* architecture : {"llama", "qwen35", "gemma4-moe"}) {
    SCOPED_TRACE(architecture);
    ModelRecipe recipe = tiny_recipe(architecture);
    recipe.width = 51;
    recipe.ffn_width = 67;
    recipe.heads = 7;
    recipe.kv_heads = 1;
    recipe.head_size = 42;
    recipe.rope_dims = 38;
    recipe.delta_head_size = 43;
    recipe.expert_width = 71;
    recipe.window_kv_heads = 1;
    recipe.window_head_size = 22;
    if (recipe.is_gemma()) {
      recipe.rope_dims = 0;
      recipe.layer_embedding = 13;
    }
    expect_the_reference_logits(recipe);
  }
}

TEST(CpuBackend, TakesAnInstructionSetInAnyCaseAndNamesTheChoicesForAnUnknownOne) {
  const Program empty;
  std::string name = cpu_instruction_sets().back();
  const std::string description = "CPU (" + name + ")";
  std::ranges::transform(name, name.begin(), [](char letter) { return std::tolower(letter); });
  EXPECT_EQ(make_cpu_backend(empty, {1, name})->description(), description);
  EXPECT_THAT([&] { make_cpu_backend(empty, {1, "MMX"}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(cpu_instruction_sets().front())));
}

}  // namespace
}  // namespace cairn
