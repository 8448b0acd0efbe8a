#include "models/architectures.h"

namespace cairn {

// Qwen2 and Qwen2.5. Projections take their biases from the file.
void record_qwen2(Decoder& decoder) {
  decoder.add_embedding();
  decoder.add_layers([&](std::size_t layer) {
    add_attention(decoder, layer, {});
    add_feed_forward(decoder, layer);
  });
}

}  // namespace cairn
