#pragma once

#include <cstddef>

#include "models/decoder.h"
#include "models/feed_forward.h"
#include "models/mixers.h"

namespace cairn {

// Each adds its embedding and layers to `decoder`. A new one needs a file and a line in
// registry.cc.
void record_gemma3(Decoder& decoder);
void record_gemma4(Decoder& decoder);
void record_llama(Decoder& decoder);
void record_qwen2(Decoder& decoder);
void record_qwen3(Decoder& decoder);
void record_qwen3moe(Decoder& decoder);
void record_qwen35(Decoder& decoder);
void record_qwen35moe(Decoder& decoder);
void record_qwen4exp(Decoder& decoder);

// What relatives and drafters share with them.
inline constexpr AttentionStyle kQwen35Attention{.head_norms = true, .gated = true};
void add_qwen35_mixer(Recorder& recorder, std::size_t layer);
AttentionStyle gemma4_attention(const ModelReader& reader, std::size_t layer);
float gemma4_output_scale(ModelReader& reader, std::size_t layer);

}  // namespace cairn
