#include "support/generated_metadata.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/generated_vocabulary.h"

namespace cairn {
namespace {

void describe_delta_net(const ModelRecipe& recipe, const std::string& prefix, Metadata& metadata) {
  const auto pairs = static_cast<std::int64_t>(recipe.turned_channels() / 2);
  metadata.set_integers(prefix + "rope.dimension_sections",
                        {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
  metadata.set_count(prefix + "full_attention_interval", recipe.attention_interval);
  metadata.set_count(prefix + "ssm.conv_kernel", kConvolutionTaps);
  metadata.set_count(prefix + "ssm.state_size", recipe.delta_head_size);
  metadata.set_count(prefix + "ssm.group_count", recipe.delta_key_heads);
  metadata.set_count(prefix + "ssm.time_step_rank", recipe.delta_value_heads);
  metadata.set_count(prefix + "ssm.inner_size", recipe.delta_value_heads * recipe.delta_head_size);
}

void describe_experts(const ModelRecipe& recipe, const std::string& prefix, Metadata& metadata) {
  metadata.set_count(prefix + "expert_count", recipe.experts);
  metadata.set_count(prefix + "expert_used_count", recipe.used_experts);
  metadata.set_count(prefix + "expert_feed_forward_length", recipe.expert_width);
  if (recipe.is_hybrid()) {
    metadata.set_count(prefix + "expert_shared_feed_forward_length", recipe.ffn_width);
  }
}

void describe_qwen4exp(const ModelRecipe& recipe, const std::string& prefix, Metadata& metadata) {
  const auto set_numbers = [&](const char* key, const std::vector<std::size_t>& numbers) {
    metadata.set(prefix + key,
                 {GGUF_TYPE_UINT64, std::vector<std::int64_t>(numbers.begin(), numbers.end())});
  };
  std::vector<std::size_t> ratios(recipe.layers);
  for (std::size_t layer = 0; layer < recipe.layers; ++layer) {
    ratios[layer] = recipe.is_full(layer) ? recipe.block_tokens : 0;
  }
  std::vector<std::size_t> offsets(recipe.ngram_heads);
  std::vector<std::size_t> sizes(recipe.ngram_heads);
  for (std::size_t head = 0; head < recipe.ngram_heads; ++head) {
    offsets[head] = head * recipe.ngram_rows;
    sizes[head] = recipe.ngram_rows - 2 * head;
  }
  metadata.set_count(prefix + "hyper_connection.count", recipe.streams);
  metadata.set_count(prefix + "hyper_connection.low_rank", recipe.low_rank);
  metadata.set_count(prefix + "attention.indexer.head_count", recipe.index_heads);
  metadata.set_count(prefix + "attention.indexer.key_length", recipe.index_head_size);
  metadata.set_count(prefix + "attention.indexer.top_k", recipe.selected_tokens);
  set_numbers("attention.compress_ratios", ratios);
  set_numbers("ple.layers", {0});
  metadata.set_count(prefix + "ple.ngram_size", 3);
  metadata.set_count(prefix + "ple.heads_per_ngram", recipe.ngram_heads / 2);
  metadata.set_count(prefix + "ple.conv_kernel", kConvolutionTaps);
  metadata.set_count(prefix + "ple.eos_token_id", 256);
  metadata.set_count(prefix + "embedding_length_per_layer_input", recipe.ngram_head_size);
  set_numbers("ple.layer_multipliers", {23456789012345, 9876543210987, 31415926535897});
  set_numbers("ple.head_offsets", offsets);
  set_numbers("ple.head_vocab_sizes", sizes);
}

void describe_gemma(const ModelRecipe& recipe, const std::string& prefix, Metadata& metadata) {
  metadata.set_count(prefix + "attention.sliding_window", recipe.window);
  metadata.set_count(prefix + "attention.sliding_window_pattern", recipe.attention_interval);
  metadata.set_real(prefix + "rope.freq_base_swa", recipe.window_rope_base);
  if (recipe.soft_cap > 0) {
    metadata.set_real(prefix + "final_logit_softcapping", recipe.soft_cap);
  }
}

void describe_gemma4(const ModelRecipe& recipe, const std::string& prefix, Metadata& metadata) {
  std::vector<std::int64_t> slides;
  std::vector<std::int64_t> kv_heads;
  std::vector<std::int64_t> ffn_widths;
  for (std::size_t layer = 0; layer < recipe.layers; ++layer) {
    slides.push_back(recipe.slides(layer) ? 1 : 0);
    kv_heads.push_back(static_cast<std::int64_t>(recipe.kv_heads_in(layer)));
    ffn_widths.push_back(static_cast<std::int64_t>(recipe.ffn_width_in(layer)));
  }
  metadata.set(prefix + "attention.sliding_window_pattern", {GGUF_TYPE_BOOL, std::move(slides)});
  metadata.set_integers(prefix + "attention.head_count_kv", std::move(kv_heads));
  metadata.set_integers(prefix + "feed_forward_length", std::move(ffn_widths));
  for (const char* key :
       {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"}) {
    metadata.set_count(prefix + key, recipe.window_head_size);
  }
  metadata.set_count(prefix + "attention.shared_kv_layers", recipe.sharing_layers);
  metadata.set_count(prefix + "embedding_length_per_layer_input", recipe.layer_embedding);
}

}  // namespace

Metadata generated_metadata(const ModelRecipe& recipe) {
  Metadata metadata;
  metadata.set_text("general.architecture", recipe.architecture);
  metadata.set_text("general.name", "generated-" + recipe.architecture);
  const std::string prefix = recipe.architecture + ".";
  metadata.set_count(prefix + "block_count", recipe.layers);
  metadata.set_count(prefix + "context_length", recipe.context_length);
  metadata.set_count(prefix + "embedding_length", recipe.width);
  metadata.set_count(prefix + "feed_forward_length", recipe.ffn_width);
  metadata.set_count(prefix + "attention.head_count", recipe.heads);
  metadata.set_count(prefix + "attention.head_count_kv", recipe.kv_heads);
  metadata.set_count(prefix + "attention.key_length", recipe.head_size);
  metadata.set_count(prefix + "attention.value_length", recipe.head_size);
  metadata.set_real(prefix + "attention.layer_norm_rms_epsilon", 1e-6);
  metadata.set_count(prefix + "rope.dimension_count", recipe.turned_channels());
  metadata.set_real(prefix + "rope.freq_base", recipe.rope_base);
  if (recipe.rope_scaling == "linear" || recipe.rope_scaling == "yarn") {
    metadata.set_text(prefix + "rope.scaling.type", recipe.rope_scaling);
    metadata.set_real(prefix + "rope.scaling.factor", recipe.rope_factor);
  }
  if (recipe.rope_scaling == "yarn") {
    metadata.set_count(prefix + "rope.scaling.original_context_length",
                       recipe.rope_original_context);
  }
  if (recipe.is_hybrid()) {
    describe_delta_net(recipe, prefix, metadata);
  }
  if (recipe.experts > 0) {
    describe_experts(recipe, prefix, metadata);
  }
  if (recipe.streams > 0) {
    describe_qwen4exp(recipe, prefix, metadata);
  }
  if (recipe.is_gemma()) {
    describe_gemma(recipe, prefix, metadata);
  }
  if (recipe.architecture == "gemma4") {
    describe_gemma4(recipe, prefix, metadata);
  }
  add_generated_vocabulary(metadata, recipe.vocabulary_size);
  if (!recipe.chat_template.empty()) {
    metadata.set_text("tokenizer.chat_template", recipe.chat_template);
  }
  return metadata;
}

}  // namespace cairn
