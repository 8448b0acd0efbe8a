#include "kv/tile.h"

#include <ggml.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/arithmetic.h"

namespace cairn {
namespace {

// How many F16 numbers each field of a part holds.
struct Fields {
  std::size_t row_scales = 0;
  std::size_t row_zeros = 0;
  std::size_t column_scales = 0;
  std::size_t column_zeros = 0;

  std::size_t bytes() const { return 2 * (row_scales + row_zeros + column_scales + column_zeros); }
};

inline Fields fields_of(const Tile& tile) {
  const CacheTypeInfo& info = describe(tile.type);
  const bool keys = tile.side == Side::kKeys;
  if (info.family == CacheFamily::kKvarn) {
    const std::size_t rows = keys ? tile.part_channels() : kPageTokens;
    return {rows, rows, keys ? kPageTokens : tile.part_channels(), 0};
  }
  const std::size_t zeros = info.has_minimum ? kPageTokens : 0;
  return keys ? Fields{0, 0, kPageTokens, zeros} : Fields{kPageTokens, zeros, 0, 0};
}

inline std::size_t part_bytes(const Tile& tile) {
  return fields_of(tile).bytes() +
         tile.part_channels() * kPageTokens * describe(tile.type).bits / 8;
}

}  // namespace

std::size_t Tile::bytes() const {
  return is_float() ? rows() * round_up(columns(), kFloatPanelColumns) * describe(type).bits / 8
                    : parts() * part_bytes(*this);
}

CodeMatrix Tile::part(std::size_t index) const {
  auto* next = reinterpret_cast<std::uint16_t*>(data + index * part_bytes(*this));
  const auto take = [&](std::size_t count) {
    next += count;
    return count == 0 ? nullptr : next - count;
  };
  const Fields fields = fields_of(*this);
  return {.bits = describe(type).bits,
          .tabled = type == CacheType::kIq4Nl,
          .rows = side == Side::kKeys ? part_channels() : kPageTokens,
          .columns = side == Side::kKeys ? kPageTokens : part_channels(),
          .row_scales = take(fields.row_scales),
          .row_zeros = take(fields.row_zeros),
          .column_scales = take(fields.column_scales),
          .column_zeros = take(fields.column_zeros),
          .codes = reinterpret_cast<std::byte*>(next)};
}

float Tile::decode(std::size_t token, std::size_t channel) const {
  if (!is_float()) {
    const CodeMatrix matrix = part(channel / part_channels());
    const std::size_t within = channel % part_channels();
    return side == Side::kKeys ? matrix.value(within, token) : matrix.value(token, within);
  }
  const std::size_t index =
      side == Side::kKeys ? float_index(channel, token) : float_index(token, channel);
  if (type == CacheType::kF32) {
    return reinterpret_cast<const float*>(data)[index];
  }
  const std::uint16_t bits = reinterpret_cast<const std::uint16_t*>(data)[index];
  return type == CacheType::kF16 ? ggml_fp16_to_fp32(bits) : ggml_bf16_to_fp32({bits});
}

void Tile::copy_tokens(std::size_t tokens, const Tile& to) const {
  const std::size_t size = describe(type).bits / 8;
  if (!is_float()) {
    std::memcpy(to.data, data, bytes());
  } else if (side == Side::kKeys) {
    std::memcpy(to.data, data, float_index(0, round_up(tokens, kFloatPanelColumns)) * size);
  } else {
    for (std::size_t column = 0; column < columns(); column += kFloatPanelColumns) {
      const std::size_t offset = float_index(0, column) * size;
      std::memcpy(to.data + offset, data + offset, tokens * kFloatPanelColumns * size);
    }
  }
}

}  // namespace cairn
