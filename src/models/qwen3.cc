#include "models/architectures.h"

namespace cairn {

// Qwen3 drops Qwen2's biases and normalises each query and key head.
void record_qwen3(Decoder& decoder) {
  for (std::size_t layer = 0; layer < decoder.layers(); ++layer) {
    decoder.add_attention(layer, {.head_norms = true});
    decoder.add_feed_forward(layer);
  }
}

}  // namespace cairn
