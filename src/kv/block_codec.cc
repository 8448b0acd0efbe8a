#include "kv/block_codec.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace cairn {
namespace {

struct Block {
  std::array<std::uint8_t, kBlockChannels> codes;
  float scale = 0;
  float minimum = 0;
};

struct Extremes {
  float lowest;
  float highest;

  float largest_in_magnitude() const { return highest >= -lowest ? highest : lowest; }
};

Extremes extremes_of(const float* values) {
  Extremes extremes = {values[0], values[0]};
  for (std::size_t index = 1; index < kBlockChannels; ++index) {
    extremes = {std::min(extremes.lowest, values[index]),
                std::max(extremes.highest, values[index])};
  }
  return extremes;
}

float inverse(float scale) {
  return std::abs(scale) > 1e-30F ? 1 / scale : 0;
}

// code = floor((value - minimum) / scale + shift), within the range of `bits`.
void round_codes(const float* values, float shift, std::size_t bits, Block& block) {
  const float factor = inverse(block.scale);
  const float minimum = block.minimum;
  const auto largest = static_cast<float>((1U << bits) - 1);
  std::array<int, kBlockChannels> codes;
  for (std::size_t index = 0; index < kBlockChannels; ++index) {
    const float position = (values[index] - minimum) * factor + shift;
    // In this order, NaN becomes 0.
    codes[index] = static_cast<int>(std::min(std::max(0.0F, position), largest));
  }
  std::ranges::transform(codes, block.codes.begin(),
                         [](int code) { return static_cast<std::uint8_t>(code); });
}

// The least-squares scale, with each value weighted by its square.
template <class Level>
void refit_scale(const float* values, const Level& level_of, Block& block) {
  float products = 0;
  float squares = 0;
  for (std::size_t index = 0; index < kBlockChannels; ++index) {
    const auto level = static_cast<float>(level_of(block.codes[index]));
    const float weighted = values[index] * values[index] * level;
    products += weighted * values[index];
    squares += weighted * level;
  }
  block.scale = squares > 0 ? products / squares : block.scale;
}

// The levels are whole numbers, so the nearest one changes only at multiples of a half.
constexpr auto kIq4CodeByHalves = [] {
  std::array<std::uint8_t, 512> codes = {};
  for (int halves = -256; halves < 256; ++halves) {
    for (std::size_t code = 1; code < kIq4Levels.size(); ++code) {
      codes[halves + 256] += halves >= kIq4Levels[code - 1] + kIq4Levels[code] ? 1 : 0;
    }
  }
  return codes;
}();

Block encode_iq4_nl(const float* values) {
  Block block;
  block.scale = extremes_of(values).largest_in_magnitude() / kIq4Levels[0];
  const float factor = 2 * inverse(block.scale);
  for (std::size_t index = 0; index < kBlockChannels; ++index) {
    const float position = std::min(std::max(0.0F, values[index] * factor + 256), 511.0F);
    block.codes[index] = kIq4CodeByHalves[static_cast<std::size_t>(position)];
  }
  refit_scale(values, [](std::uint8_t code) { return kIq4Levels[code]; }, block);
  return block;
}

Block encode(const float* values, const CacheTypeInfo& info) {
  if (info.type == CacheType::kIq4Nl) {
    return encode_iq4_nl(values);
  }
  const Extremes extremes = extremes_of(values);
  const auto half = static_cast<float>(1U << (info.bits - 1));
  Block block;
  if (info.has_minimum) {
    block.minimum = extremes.lowest;
    block.scale = (extremes.highest - extremes.lowest) / (2 * half - 1);
  } else if (info.type == CacheType::kQ80) {
    block.scale = std::abs(extremes.largest_in_magnitude()) / 127;
  } else {
    block.scale = extremes.largest_in_magnitude() / -half;
  }
  round_codes(values, (info.has_minimum ? 0 : half) + 0.5F, info.bits, block);
  if (info.type == CacheType::kQ60) {
    refit_scale(values, [](std::uint8_t code) { return code - 32; }, block);
  }
  return block;
}

}  // namespace

void encode_block_row(const float* row, const Tile& tile, std::size_t token) {
  const CacheTypeInfo& info = describe(tile.type);
  const bool keys = tile.side == Side::kKeys;
  for (std::size_t index = 0; index < tile.parts(); ++index) {
    const Block block = encode(row + index * kBlockChannels, info);
    const CodeMatrix matrix = tile.part(index);
    (keys ? matrix.column_scales : matrix.row_scales)[token] = to_finite_f16(block.scale);
    if (info.has_minimum) {
      (keys ? matrix.column_zeros : matrix.row_zeros)[token] = to_finite_f16(block.minimum);
    }
    if (keys) {
      matrix.set_down(0, token, block.codes.data());
    } else {
      matrix.set_across(token, 0, block.codes.data());
    }
  }
}

}  // namespace cairn
