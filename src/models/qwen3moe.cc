#include "models/architectures.h"

namespace cairn {

// Qwen3 with experts.
void record_qwen3moe(Decoder& decoder) {
  decoder.add_embedding();
  decoder.add_layers([&](std::size_t layer) {
    add_attention(decoder, layer, {.head_norms = true});
    add_experts(decoder, layer);
  });
}

}  // namespace cairn
