#include "kv/cache_layout.h"

#include <algorithm>
#include <utility>

namespace cairn {

CacheLayout::CacheLayout(StateShape shape) : shape_(std::move(shape)) {
  for (const KvShape& layer : shape_.kv_layers) {
    layer_offsets_.push_back(page_bytes_);
    page_bytes_ += layer.heads * HeadPage::bytes(layer.head_size);
  }
  for (const std::size_t floats : shape_.recurrent_floats) {
    recurrent_offsets_.push_back(recurrent_bytes_);
    recurrent_bytes_ += round_up(floats * sizeof(float), 64);
  }
}

std::size_t CacheLayout::sequence_bytes(std::size_t tokens) const {
  return tokens == 0 ? 0 : divide_up(tokens, kPageTokens) * page_bytes_ + recurrent_bytes_;
}

HeadPage CacheLayout::head(std::byte* page, std::size_t layer, std::size_t head) const {
  const std::size_t head_size = shape_.kv_layers[layer].head_size;
  std::byte* start = page + layer_offsets_[layer] + head * HeadPage::bytes(head_size);
  return {reinterpret_cast<std::uint16_t*>(start), head_size};
}

float* CacheLayout::recurrent(std::byte* state, std::size_t layer) const {
  return reinterpret_cast<float*>(state + recurrent_offsets_[layer]);
}

void CacheLayout::copy_tokens(std::byte* from, std::byte* to, std::size_t tokens) const {
  for (std::size_t layer = 0; layer < shape_.kv_layers.size(); ++layer) {
    for (std::size_t index = 0; index < shape_.kv_layers[layer].heads; ++index) {
      const HeadPage source = head(from, layer, index);
      const HeadPage target = head(to, layer, index);
      std::copy(source.key(0), source.key(round_up(tokens, HeadPage::kKeyTileTokens)),
                target.key(0));
      std::copy(source.value(0), source.value(tokens), target.value(0));
    }
  }
}

}  // namespace cairn
