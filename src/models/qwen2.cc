#include "models/architectures.h"

namespace cairn {

// Qwen2 and Qwen2.5. Projections take their biases from the file.
void record_qwen2(Decoder& decoder) {
  for (std::size_t layer = 0; layer < decoder.layers(); ++layer) {
    decoder.add_attention(layer, {});
    decoder.add_feed_forward(layer);
  }
}

}  // namespace cairn
