#include "fuzz/files/sample_models.h"

#include <utility>
#include <vector>

#include "fuzz/files/scratch.h"
#include "support/generated_drafter.h"

namespace cairn::fuzz {
namespace {

// It keeps the generated vocabulary's size and its ids, so the bytes come first.
void use_byte_fallback(Metadata& metadata, std::string_view kind) {
  constexpr std::int64_t kByteType = 6;
  std::vector<std::string> tokens = metadata.texts("tokenizer.ggml.tokens");
  std::vector<std::int64_t> types = metadata.integers("tokenizer.ggml.token_type");
  for (std::size_t byte = 0; byte < 256; ++byte) {
    tokens[byte] = fmt::format("<0x{:02X}>", byte);
    types[byte] = kByteType;
  }
  std::ranges::copy(std::array{"▁", "t", "h", "e", "▁t", "▁the"}, tokens.end() - 6);
  if (kind == "llama") {
    metadata.erase("tokenizer.ggml.merges");
    metadata.set_reals("tokenizer.ggml.scores", std::vector<double>(tokens.size(), -1));
  } else {
    metadata.set_texts("tokenizer.ggml.merges", {"▁ t", "h e", "▁t he"});
  }
  metadata.set_text("tokenizer.ggml.model", std::string(kind));
  metadata.set_text("tokenizer.ggml.pre", "default");
  metadata.set_texts("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set_integers("tokenizer.ggml.token_type", std::move(types));
}

}  // namespace

ModelRecipe sample_recipe(std::string_view architecture) {
  ModelRecipe recipe = tiny_recipe(architecture);
  // Drafters read several of a target's layers, and shared layers follow a stored one of each kind.
  recipe.layers = architecture == "qwen3" || architecture == "gemma4" ? 4 : 2;
  recipe.attention_interval = 2;
  recipe.width = 32;
  recipe.ffn_width = 32;
  recipe.heads = 2;
  recipe.kv_heads = 1;
  recipe.head_size = 64;
  recipe.vocabulary_size = 300;
  recipe.delta_key_heads = 1;
  recipe.delta_value_heads = 2;
  recipe.delta_head_size = 16;
  recipe.experts = recipe.experts > 0 ? 3 : 0;
  recipe.used_experts = 2;
  recipe.expert_width = 32;
  recipe.layer_embedding = recipe.layer_embedding > 0 ? 6 : 0;
  recipe.tied_output = architecture != "llama";
  if (!recipe.is_gemma()) {
    recipe.rope_scaling = architecture == "llama" ? "llama3" : "yarn";
  }
  recipe.weight_type = GGML_TYPE_Q4_0;
  return recipe;
}

ModelRecipe odd_recipe(Dice& dice) {
  ModelRecipe recipe = sample_recipe(dice.element(kSampleArchitectures));
  const auto maybe = [&](std::size_t& size, std::initializer_list<std::size_t> choices) {
    size = dice.one_in(3) ? dice.one_of(choices) : size;
  };
  maybe(recipe.layers, {1, 3});
  maybe(recipe.attention_interval, {1, 3, 9});
  maybe(recipe.width, {1, 2, 7, 33});
  maybe(recipe.ffn_width, {1, 5, 65});
  maybe(recipe.head_size, {2, 6, 34, 96, 544, 1024});
  maybe(recipe.kv_heads, {2, 3});
  std::size_t group = 1;
  maybe(group, {3, recipe.head_size < 64 ? 97U : 2U});
  recipe.heads = recipe.kv_heads * group;
  recipe.window_kv_heads = 0;
  recipe.rope_dims = dice.one_in(3) ? 2 : 0;
  recipe.index_head_size = recipe.turned_channels() + dice.below(3);
  maybe(recipe.block_tokens, {1, 2, 128});
  recipe.selected_tokens = recipe.block_tokens * (1 + dice.below(3));
  maybe(recipe.delta_head_size, {1, 3, 70});
  maybe(recipe.delta_value_heads, {1, 5});
  maybe(recipe.context_length, {1, 2, 129, 1 << 30});
  if (recipe.is_gemma()) {
    maybe(recipe.window, {1, 2, 128, 129, 1 << 30});
  }
  if (recipe.experts > 0) {
    maybe(recipe.experts, {1, 17});
    maybe(recipe.expert_width, {1, 33});
    recipe.used_experts = 1 + dice.below(recipe.experts);
  }
  recipe.fused_attention = dice.one_in(4);
  recipe.weight_type = dice.one_of({GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0});
  return recipe;
}

EditableModel sample_model(const ModelRecipe& recipe, std::string_view vocabulary) {
  const auto path = scratch_path("sample.gguf");
  write_generated_model(recipe, path);
  EditableModel model{ModelFile(path)};
  if (vocabulary != "gpt2") {
    use_byte_fallback(model.metadata, vocabulary);
  }
  return model;
}

EditableModel sample_drafter(const SampleDrafter& drafter) {
  const auto path = scratch_path("sample.gguf");
  write_generated_model(sample_recipe(drafter.target), path);
  return generated_drafter(drafter.shape, ModelFile(path), GGML_TYPE_Q4_0);
}

std::string gguf_bytes(const EditableModel& model) {
  return file_bytes(model.write(scratch_path("edited.gguf")));
}

}  // namespace cairn::fuzz
