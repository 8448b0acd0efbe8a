#include "models/architectures.h"

namespace cairn {

// GGUF files reorder Llama's query and key rows so that RoPE pairs neighbours.
void record_llama(Decoder& decoder) {
  decoder.add_embedding();
  decoder.add_layers([&](std::size_t layer) {
    add_attention(decoder, layer, {.pairing = Rope::Pairing::kAdjacent});
    add_feed_forward(decoder, layer);
  });
}

}  // namespace cairn
