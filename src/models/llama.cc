#include "models/architectures.h"

namespace cairn {

// GGUF files reorder Llama's query and key rows so that RoPE pairs neighbours.
void record_llama(Decoder& decoder) {
  for (std::size_t layer = 0; layer < decoder.layers(); ++layer) {
    decoder.add_attention(layer, {.pairing = Rope::Pairing::kAdjacent});
    decoder.add_feed_forward(layer);
  }
}

}  // namespace cairn
