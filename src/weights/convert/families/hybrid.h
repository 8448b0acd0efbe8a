#pragma once

#include <cstddef>

#include "weights/convert/config_reader.h"
#include "weights/convert/tensor_map.h"

// What Qwen's families with delta net layers share.

namespace cairn {

struct Hybrid {
  std::size_t attention_interval = 0;  // Every such layer is attention, the others delta net.
  std::size_t key_heads = 0;
  std::size_t value_heads = 0;
  std::size_t head_size = 0;
  std::size_t taps = 0;
  std::size_t shared_expert_width = 0;

  bool is_attention(std::size_t layer) const { return (layer + 1) % attention_interval == 0; }
};

// The sizes, RoPE, the order of the layers and, if it has them, the experts.
Hybrid read_hybrid(ConfigReader& reader, bool has_experts);

void add_mixer(TensorMapper& mapper, const Hybrid& hybrid, bool is_attention);
// The router, the routed experts and the shared one.
void add_expert_block(TensorMapper& mapper, const Hybrid& hybrid);
// Counts one more block, which drafts.
void record_prediction_head(ModelConfig& model);
void leave_out_vision(TensorMapper& mapper);

}  // namespace cairn
