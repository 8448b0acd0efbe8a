#include "cpu/tile_writer.h"

#include <algorithm>

#include "kv/block_codec.h"
#include "kv/published_kvarn.h"

namespace cairn {

void write_row(const Kernels& kernels, const float* row, const Tile& tile, std::size_t token) {
  if (tile.is_float()) {
    kernels.attention.write_floats(row, tile, token);
  } else {
    encode_block_row(row, tile, token);
  }
}

void seal_tile(const Kernels& kernels, KvarnEncoder encoder, const Tile& exact, const Tile& record,
               std::byte* scratch) {
  if (describe(record.type).family == CacheFamily::kKvarn) {
    for (std::size_t part = 0; part < record.parts(); ++part) {
      if (encoder == KvarnEncoder::kPublished) {
        encode_published_kvarn(exact, record, part);
      } else {
        kernels.attention.seal(exact, record, part, scratch);
      }
    }
  } else if (record.type == exact.type) {
    exact.copy_tokens(kPageTokens, record);
  } else {
    auto* row = reinterpret_cast<float*>(scratch);
    for (std::size_t token = 0; token < kPageTokens; ++token) {
      for (std::size_t channel = 0; channel < exact.head_size; ++channel) {
        row[channel] = exact.decode(token, channel);
      }
      write_row(kernels, row, record, token);
    }
  }
}

std::size_t seal_bytes(const StateShape& shape) {
  std::size_t bytes = kSealScratchBytes;
  for (const KvShape& layer : shape.kv_layers) {
    bytes = std::max(bytes, layer.head_size * sizeof(float));
  }
  return bytes;
}

}  // namespace cairn
