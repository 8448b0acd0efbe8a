#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/block_selector.h"
#include "cpu/cpu_backend.h"
#include "models/registry.h"
#include "oracle/logits.h"
#include "support/editable_model.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

TEST(SelectedBlocks, NarrowAVisitAndHideTheGapsBetweenThem) {
  const std::vector<float> blocks = {3, 33, 34, 40, 70, INFINITY};
  PageQuery visit = {nullptr, 6, 100, nullptr};
  keep_selected(blocks, 4, 1, visit);
  EXPECT_EQ(visit.begin, 6);
  EXPECT_EQ(visit.end, 36);
  for (std::size_t token = 0; token < kPageTokens; ++token) {
    EXPECT_EQ(visit.skipped[token], token >= 12 && token < 32) << token;
  }
  PageQuery between = {nullptr, 12, 32, nullptr};
  keep_selected(blocks, 4, 1, between);
  EXPECT_EQ(between.begin, between.end);
}

// One block is selected, so of the five full pages at most one is read in each of two layers.
TEST(SparseAttention, ReadsOnlyThePagesThatItSelected) {
  ModelRecipe recipe = tiny_recipe("qwen4exp");
  recipe.selected_tokens = recipe.block_tokens;
  const TemporaryFolder folder;
  write_generated_model(recipe, folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  const Program program = load_program(file);
  const auto backend = make_cpu_backend(program, {2, ""});
  PagePool pool{CacheLayout(program.state)};
  SequenceState state;
  Step prompt(pool);
  prompt.add(state, random_tokens(5 * kPageTokens, recipe.vocabulary_size), Logits::kNone);
  backend->run(std::move(prompt));
  const auto next_logits = [&] {
    Step step(pool);
    step.add_branch(state, std::vector<Token>{7}, {});
    const std::span<const float> logits = backend->run(std::move(step))[0];
    return std::vector<float>(logits.begin(), logits.end());
  };

  const std::vector<float> expected = next_logits();
  std::size_t read = 0;
  for (const PageRef& page : state.pages({0, PageForm::kRecord})) {
    const std::vector<std::byte> kept(page->data(), page->data() + page->size());
    // NaN, which even a weight of 0 would pass on.
    std::memset(page->data(), 0xFF, page->size());
    read += next_logits() == expected ? 0 : 1;
    std::ranges::copy(kept, page->data());
  }
  EXPECT_GE(read, 1);
  EXPECT_LE(read, 2);
}

TEST(JoinedProjections, GiveTheBitsOfSeparateOnes) {
  const ModelRecipe recipe = tiny_recipe("qwen4exp");
  const TemporaryFolder folder;
  write_generated_model(recipe, folder.path() / "apart.gguf");
  const ModelFile apart(folder.path() / "apart.gguf");
  EditableModel model(apart);
  const auto join = [&](const std::string& joined, const std::string& first,
                        const std::string& second) {
    std::vector<std::byte> bytes;
    TensorPlan plan{"blk.0." + joined + ".weight", GGML_TYPE_F32, {0, 0, 1, 1}};
    for (const std::string& name : {first, second}) {
      const Tensor& part = *apart.find_tensor("blk.0." + name + ".weight");
      bytes.insert(bytes.end(), part.bytes.begin(), part.bytes.end());
      plan.shape = {part.columns(), plan.shape[1] + part.rows(), 1, 1};
      model.tensors.erase(part.name);
    }
    model.set(plan, bytes);
  };
  join("attn_qkv_gate", "attn_qkv", "attn_gate");
  join("ssm_beta_alpha", "ssm_beta", "ssm_alpha");
  join("hc_attn_down_inject", "hc_attn_down", "hc_attn_inject");
  join("hc_ffn_down_inject", "hc_ffn_down", "hc_ffn_inject");
  const ModelFile joined(model.write(folder.path() / "joined.gguf"));
  const auto logits_of = [&](const ModelFile& file) {
    const Program program = load_program(file);
    return run_tokens(*make_cpu_backend(program), random_tokens(20, recipe.vocabulary_size));
  };
  EXPECT_TRUE(logits_of(joined) == logits_of(apart));
}

}  // namespace
}  // namespace cairn
