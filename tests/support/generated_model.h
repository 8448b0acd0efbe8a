#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "support/temporary_folder.h"

namespace cairn {

inline constexpr std::string_view kChatMlTemplate =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

// A model with random weights, scaled so that a wrong op shows in KL divergence: activations stay
// near 1, attention is far from uniform, norms and biases matter, and logits have a standard
// deviation of about 2.
struct ModelRecipe {
  std::string architecture = "llama";
  std::size_t layers = 2;
  std::size_t width = 96;
  std::size_t ffn_width = 160;
  std::size_t heads = 6;
  std::size_t kv_heads = 2;
  std::size_t head_size = 16;  // libllama wants width / heads in qwen2.
  std::size_t rope_dims = 0;   // 0: the whole head.
  // Tokens 0 to 255 are the bytes; <|endoftext|>, <|im_start|> and <|im_end|>, which ends a turn,
  // come next. At least 300.
  std::size_t vocabulary_size = 383;
  std::size_t context_length = 4096;
  bool tied_output = false;
  bool attention_biases = false;  // On q, k, v and the output, in llama. qwen2 always has three.
  bool fused_attention = false;   // One matrix for q, k and v.

  // Every attention_interval-th layer is full attention. The others are delta net in Qwen3.5, and
  // have a window in Gemma.
  std::size_t attention_interval = 2;
  std::size_t delta_key_heads = 2;
  std::size_t delta_value_heads = 6;
  std::size_t delta_head_size = 32;

  std::size_t experts = 0;  // In qwen35moe, ffn_width is the shared expert's.
  std::size_t used_experts = 4;
  std::size_t expert_width = 96;
  bool fused_experts = false;  // One matrix for gate and up.

  // This group is for qwen4exp. Layer 0 embeds bigrams and trigrams.
  std::size_t streams = 0;
  std::size_t low_rank = 32;
  std::size_t index_heads = 5;
  std::size_t index_head_size = 24;
  std::size_t block_tokens = 4;
  std::size_t selected_tokens = 48;
  std::size_t ngram_heads = 4;
  std::size_t ngram_head_size = 32;
  std::size_t ngram_rows = 101;  // Of each head.

  std::size_t window = 0;
  double window_rope_base = 500;
  double soft_cap = 0;
  // The rest of this group is for gemma4.
  std::size_t window_head_size = 0;
  std::size_t window_kv_heads = 0;
  std::size_t sharing_layers = 0;  // The last ones, whose feed-forward blocks are twice as wide.
  std::size_t layer_embedding = 0;
  bool keys_as_values = false;  // In full layers.

  double rope_base = 10000;
  std::string rope_scaling = "none";  // none, linear, yarn or llama3.
  double rope_factor = 4;
  std::size_t rope_original_context = 1024;  // For yarn and llama3.

  // The type of every matrix whose rows it divides; the others get llama.cpp's stand-in.
  ggml_type weight_type = GGML_TYPE_F32;
  std::string quantization;  // A tag such as Q4_K_M. It overrides weight_type.
  // When not 0, matrices draw their rows from this many, which spares quantising them all.
  std::size_t distinct_rows = 0;
  std::uint64_t seed = 1;
  std::string chat_template{kChatMlTemplate};  // Empty: none.

  bool is_hybrid() const { return architecture.starts_with("qwen35") || streams > 0; }
  bool is_gemma() const { return architecture.starts_with("gemma"); }
  std::size_t turned_channels() const { return rope_dims == 0 ? head_size : rope_dims; }
  bool is_full(std::size_t layer) const { return (layer + 1) % attention_interval == 0; }
  bool slides(std::size_t layer) const { return window > 0 && !is_full(layer); }
  bool shares(std::size_t layer) const { return layer + sharing_layers >= layers; }
  std::size_t head_size_in(std::size_t layer) const {
    return slides(layer) && window_head_size > 0 ? window_head_size : head_size;
  }
  std::size_t kv_heads_in(std::size_t layer) const {
    return slides(layer) && window_kv_heads > 0 ? window_kv_heads : kv_heads;
  }
  std::size_t ffn_width_in(std::size_t layer) const { return (shares(layer) ? 2 : 1) * ffn_width; }
};

// A small model whose sizes leave remainders: widths are multiples of 32 but not of 256. It takes
// an architecture or "gemma4-moe". Gemma's heads are of sizes that KVarN can store.
ModelRecipe tiny_recipe(std::string_view architecture);

// The recipe of "tiny-" and an architecture, or of a real model's shape, such as "qwen3-0.6b".
ModelRecipe named_recipe(std::string_view shape);

void write_generated_model(const ModelRecipe& recipe, const std::filesystem::path& path);

// Copies any model with all its tensors decoded to F32.
void write_dequantised_copy(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace cairn
