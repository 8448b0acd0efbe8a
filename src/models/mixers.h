#pragma once

#include <cstddef>
#include <optional>

#include "models/recorder.h"

// The blocks that mix a token with those before it.
namespace cairn {

struct AttentionStyle {
  Rope::Pairing pairing = Rope::Pairing::kHalves;
  bool head_norms = false;  // On queries and keys.
  bool gated = false;
  bool value_norm = false;
  bool keys_as_values = false;  // In a layer that has no projection for values.
  bool post_norm = false;       // On the block's result.
  // A window layer has a head size and a RoPE of its own.
  std::size_t window = 0;
  std::optional<double> scale = std::nullopt;  // Unset: the file's, or 1 / sqrt(head size).
  // It stores nothing, and reads this one of StateShape::kv_layers.
  std::optional<std::size_t> shared_layer = std::nullopt;
};

// A layer's settings, norms and values. It records no op and adds no KV layer.
op::Attention read_attention(Recorder& recorder, std::size_t layer, const AttentionStyle& style);
// Projects `input` to the queries, keys and values that the role of `attention` needs.
void add_attention_inputs(Recorder& recorder, std::size_t layer, const op::Attention& attention,
                          Value input, bool keys_as_values = false);
// Projects `mixed` and adds it to the residual stream.
void add_attention_output(Recorder& recorder, std::size_t layer, Value mixed,
                          bool post_norm = false);

// A delta net from its normed `input` to what ssm_out takes.
Value add_delta_net_heads(Recorder& recorder, std::size_t layer, Value input, Activation gate);

// The whole block, with a new KV layer unless it shares one.
void add_attention(Recorder& recorder, std::size_t layer, const AttentionStyle& style);
void add_delta_net(Recorder& recorder, std::size_t layer);

}  // namespace cairn
