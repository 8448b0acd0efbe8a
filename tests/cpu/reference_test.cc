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
                                   "qwen4exp", "gemma3", "gemma4", "gemma4-moe"}) {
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

TEST(CpuBackend, GivesOneRowsWantedLogitsAsItDoesAmongAll) {
  // Its last layers see only the rows that need logits, which then pass a soft cap.
  ModelRecipe recipe = tiny_recipe("gemma4");
  recipe.vocabulary_size = 9000;
  const TemporaryFolder folder;
  write_generated_model(recipe, folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  const Program program = load_program(file);
  const auto tokens = random_tokens(60, recipe.vocabulary_size);
  const std::vector<float> all = run_tokens(*make_cpu_backend(program), tokens).back();

  PagePool pool{CacheLayout(program.state)};
  const SequenceState empty;
  const std::vector<Token> wanted = {8999, 3, 3};
  Step step(pool);
  step.add_branch(empty, tokens, wanted);
  const auto backend = make_cpu_backend(program);
  const StepLogits logits = backend->run(std::move(step));
  EXPECT_EQ(logits[0][3], all[3]);
  EXPECT_EQ(logits[0][8999], all[8999]);
}

TEST(CpuBackend, MatchesTheReferenceOnOpsThatReadEarlierRows) {
  const TemporaryFolder folder;
  write_generated_model(tiny_recipe("llama"), folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  Program program = load_program(file);
  const Value residual = std::get<op::Embed>(program.ops.front()).output;
  const Value delayed{program.widths.size()};
  const Value convolved{delayed.index + 1};
  program.widths.insert(program.widths.end(), 2, program.width);
  program.state.recurrent_floats.push_back(program.width);
  std::vector<float> base(3 * program.width);
  std::ranges::generate(base, [angle = 0.0F]() mutable { return std::sin(++angle); });
  program.ops.insert(program.ops.begin() + 1,
                     {op::Delay{residual, delayed, 0},
                      op::SpanConvolution{delayed, residual, 5, 3, 8, base, convolved},
                      op::Add{convolved, residual, 0.5F}});
  const auto tokens = random_tokens(30, program.vocabulary_size);
  EXPECT_LT(mean_divergence(run_tokens(*make_reference_backend(program), tokens, 8),
                            run_tokens(*make_cpu_backend(program), tokens, 8)),
            1e-6);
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
