#pragma once

#include <cstddef>
#include <string_view>

#include "models/recorder.h"

// The blocks that work on each token alone.
namespace cairn {

// Returns activation(ffn_gate · input) * (ffn_up · input), which ffn_down takes.
Value add_hidden(Recorder& recorder, std::size_t layer, Value input,
                 Activation activation = Activation::kSilu);

void add_feed_forward(Recorder& recorder, std::size_t layer, std::string_view norm = "ffn_norm");

// Qwen's routed experts, and the gated one that all tokens share if the layer has it.
void add_experts(Recorder& recorder, std::size_t layer, std::string_view norm = "ffn_norm");
// The same from a normed `input`. Unless it accumulates, its result replaces the residual stream.
void add_experts(Recorder& recorder, std::size_t layer, Value input, bool accumulate);

// Gemma's block, with experts beside the dense network if the layer has them. It ends by
// multiplying the residual stream by `scale`.
void add_gemma_feed_forward(Recorder& recorder, std::size_t layer, float scale = 1);

}  // namespace cairn
