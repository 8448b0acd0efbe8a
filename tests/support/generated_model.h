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
  std::string architecture = "llama";  // llama, qwen2, qwen3 or qwen35.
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

  // qwen35: every attention_interval-th layer is attention, and the others are delta net.
  std::size_t attention_interval = 2;
  std::size_t delta_key_heads = 2;
  std::size_t delta_value_heads = 6;
  std::size_t delta_head_size = 32;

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
};

// A small model whose sizes leave remainders: widths are multiples of 32 but not of 256.
ModelRecipe tiny_recipe(std::string_view architecture);

// The recipe of "tiny-" and an architecture, of "qwen3-0.6b" or of "qwen3.5-0.8b".
ModelRecipe named_recipe(std::string_view shape);

void write_generated_model(const ModelRecipe& recipe, const std::filesystem::path& path);

// Copies any model with all its tensors decoded to F32.
void write_dequantised_copy(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace cairn
