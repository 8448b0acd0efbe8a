#include "models/architectures.h"

namespace cairn {

// Qwen3 drops Qwen2's biases and normalises each query and key head.
void record_qwen3(Decoder& decoder) {
  decoder.add_embedding();
  decoder.add_layers([&](std::size_t layer) {
    add_attention(decoder, layer, {.head_norms = true});
    add_feed_forward(decoder, layer);
  });
}

}  // namespace cairn
