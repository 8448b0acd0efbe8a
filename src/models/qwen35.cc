#include "models/architectures.h"

namespace cairn {

// Qwen3.5 mixes delta net and gated attention layers. For text, the sections of its multimodal RoPE
// all see one position, which makes it the plain one.
void add_qwen35_mixer(Recorder& recorder, std::size_t layer) {
  if (recorder.has(layer, "ssm_a")) {
    add_delta_net(recorder, layer);
  } else {
    add_attention(recorder, layer, kQwen35Attention);
  }
}

void record_qwen35(Decoder& decoder) {
  decoder.add_embedding();
  decoder.add_layers([&](std::size_t layer) {
    add_qwen35_mixer(decoder, layer);
    add_feed_forward(decoder, layer, "post_attention_norm");
  });
}

}  // namespace cairn
