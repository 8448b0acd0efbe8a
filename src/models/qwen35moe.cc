#include "models/architectures.h"

namespace cairn {

// Qwen3.5 with experts, one of which every token uses.
void record_qwen35moe(Decoder& decoder) {
  decoder.add_embedding();
  decoder.add_layers([&](std::size_t layer) {
    add_qwen35_mixer(decoder, layer);
    add_experts(decoder, layer, "post_attention_norm");
  });
}

}  // namespace cairn
