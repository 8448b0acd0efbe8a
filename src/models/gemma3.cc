#include <cmath>

#include "models/architectures.h"

namespace cairn {

// Gemma 3 has five window layers to each full one, and norms on both sides of every block. GGUF
// files hold each norm's weight with its 1 added.
void record_gemma3(Decoder& decoder) {
  const ModelReader& reader = decoder.reader();
  const auto width = static_cast<double>(decoder.width());
  AttentionStyle style{.head_norms = true, .post_norm = true};
  // Files do not state it: the 27B model, known by its depth, scales by another size than a head's.
  if (decoder.layers() == 62) {
    style.scale = std::sqrt(static_cast<double>(reader.size("attention.head_count")) / width);
  }
  decoder.add_embedding(static_cast<float>(std::sqrt(width)));
  decoder.add_layers([&](std::size_t layer) {
    style.window = reader.window(layer, 6);
    add_attention(decoder, layer, style);
    add_gemma_feed_forward(decoder, layer);
  });
}

}  // namespace cairn
