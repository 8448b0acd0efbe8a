#pragma once

#include <cstddef>
#include <string>

#include "weights/convert/tensor_map.h"

// The groups of tensors that several families have. Each is added under the mapper's prefixes.

namespace cairn {

struct AttentionForm {
  bool qkv_biases = false;
  bool output_bias = false;
  bool head_norms = false;
  bool rotates_neighbours = false;  // As GGUF's llama does; transformers rotates i with i + half.
  bool gated = false;               // Each query head is followed by its gate.
  std::size_t inputs = 1;           // It reads this many times the model's width.
};

void add_attention(TensorMapper& mapper, const AttentionForm& form);

// `suffix` ends each GGUF name, and `module` holds the three matrices.
void add_feed_forward(TensorMapper& mapper, std::size_t width, const std::string& suffix = "",
                      const std::string& module = "mlp");

// Whether GGUF keeps the experts' gate and up matrices in one tensor.
enum class GateAndUp { kApart, kJoined };

// `module` holds a matrix for each expert, or all experts' in one tensor.
void add_experts(TensorMapper& mapper, const std::string& module, GateAndUp layout);

// The norms, attention and feed-forward part of a Llama or Qwen layer.
void add_plain_layer(TensorMapper& mapper, const AttentionForm& form);

// Gemma's norms before and after attention and the feed-forward part.
void add_gemma_norms(TensorMapper& mapper);

// The final norm, and what a drafter has of an embedding, an output and a table of the target's
// ids for its `drafted_tokens`. It leaves the prefixes at the root.
void add_drafter_ends(TensorMapper& mapper, std::size_t drafted_tokens);

}  // namespace cairn
