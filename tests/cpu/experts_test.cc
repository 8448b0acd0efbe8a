#include <gtest/gtest.h>

#include <variant>
#include <vector>

#include "cpu/reference_backend.h"
#include "oracle/logits.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

// Several waves' worth of visits.
constexpr std::size_t kTokens = 140;

class Experts : public testing::Test {
 protected:
  ModelFile generate(const char* name, ggml_type type) {
    ModelRecipe recipe = tiny_recipe("qwen3moe");
    recipe.layers = 1;
    recipe.width = 256;
    recipe.heads = 3;
    recipe.weight_type = type;
    write_generated_model(recipe, folder_.path() / name);
    return ModelFile(folder_.path() / name);
  }

  static auto find_experts(Program& program) {
    return std::ranges::find_if(
        program.ops, [](const Op& any) { return std::holds_alternative<op::Experts>(any); });
  }
  static op::Experts& experts_of(Program& program) {
    return std::get<op::Experts>(*find_experts(program));
  }

  double divergence_from_reference(const Program& program) const {
    return mean_divergence(run_tokens(*make_reference_backend(program), tokens_),
                           run_tokens(*make_cpu_backend(program, {2, ""}), tokens_));
  }

  const TemporaryFolder folder_;
  const ModelFile exact_ = generate("exact.gguf", GGML_TYPE_F32);
  const std::vector<Token> tokens_ = random_tokens(kTokens, 300);
  Program program_ = load_program(exact_);
};

TEST_F(Experts, TakeTheLowerIndicesOnATieSoThatEveryRowVisitsTheSame) {
  const Value scores = experts_of(program_).scores;
  program_.ops.emplace(find_experts(program_), op::Add{scores, scores, 0});
  EXPECT_LT(divergence_from_reference(program_), 1e-6);
}

TEST_F(Experts, MayUseOneOrAll) {
  for (const std::size_t used : {1, 10}) {
    experts_of(program_).used = used;
    EXPECT_LT(divergence_from_reference(program_), 1e-6) << used;
  }
}

TEST_F(Experts, MixWeightTypesAndGiveTheSameBitsInAnyStep) {
  const ModelFile small_blocks = generate("q8.gguf", GGML_TYPE_Q8_0);
  const ModelFile super_blocks = generate("q4.gguf", GGML_TYPE_Q4_K);
  op::Experts& experts = experts_of(program_);
  experts.gate = super_blocks.find_tensor(experts.gate->name);
  experts.up = small_blocks.find_tensor(experts.up->name);
  experts.down = small_blocks.find_tensor(experts.down->name);
  // What rounding activations to 8 bits costs.
  EXPECT_LT(divergence_from_reference(program_), 1e-3);

  const LogitRows at_once = run_tokens(*make_cpu_backend(program_, {3, ""}), tokens_, kTokens);
  for (const std::size_t step : {1, 7, 65}) {
    EXPECT_TRUE(run_tokens(*make_cpu_backend(program_, {1, ""}), tokens_, step) == at_once) << step;
  }
}

}  // namespace
}  // namespace cairn
