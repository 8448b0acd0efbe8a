#include "models/architectures.h"

namespace cairn {

// Qwen3.5 mixes delta net and gated attention layers. For text, the sections of its multimodal RoPE
// all see one position, which makes it the plain one.
void record_qwen35(Decoder& decoder) {
  for (std::size_t layer = 0; layer < decoder.layers(); ++layer) {
    if (decoder.has(layer, "ssm_a")) {
      decoder.add_delta_net(layer);
    } else {
      decoder.add_attention(layer, {.head_norms = true, .gated = true});
    }
    decoder.add_feed_forward(layer, "post_attention_norm");
  }
}

}  // namespace cairn
