#pragma once

#include <algorithm>
#include <cstddef>

#include "kv/cache_type.h"
#include "kv/code_matrix.h"

namespace cairn {

inline constexpr std::size_t kPageTokens = 128;

// How many of a page's tokens lie before `position`.
constexpr std::size_t page_tokens_before(std::size_t position, std::size_t page) {
  const std::size_t start = page * kPageTokens;
  return std::clamp(position, start, start + kPageTokens) - start;
}

// The most channels in a part of a KVarN tile, and the most rows or columns in any part.
inline constexpr std::size_t kKvarnPartChannels = 128;
inline constexpr std::size_t kLongestPartSide = std::max(kPageTokens, kKvarnPartChannels);

enum class Side { kKeys, kValues };

// A view of the keys or the values of one KV head within one page.
//
// It is a matrix whose rows are what attention sums over: channels for keys, tokens for values. A
// vector then holds many columns, and each sum runs in row order however many queries there are.
//
// Floats are stored in panels of kFloatPanelColumns columns, [panel][row][column]. Quantised types
// are cut along the channels into parts, each a CodeMatrix with its fields before its codes.
struct Tile {
  static constexpr std::size_t kFloatPanelColumns = 32;

  CacheType type = CacheType::kF16;
  Side side = Side::kKeys;
  std::size_t head_size = 0;
  std::byte* data = nullptr;
  std::size_t key_count = kPageTokens;  // Fewer where a key stands for a block of tokens.

  bool is_float() const { return describe(type).family == CacheFamily::kFloat; }
  std::size_t rows() const { return side == Side::kKeys ? head_size : kPageTokens; }
  std::size_t columns() const { return side == Side::kKeys ? key_count : head_size; }
  std::size_t bytes() const;

  std::size_t float_index(std::size_t row, std::size_t column) const {
    const std::size_t lane = column % kFloatPanelColumns;
    return (column - lane) * rows() + row * kFloatPanelColumns + lane;
  }

  std::size_t part_channels() const {
    return describe(type).family == CacheFamily::kKvarn ? std::min(head_size, kKvarnPartChannels)
                                                        : kBlockChannels;
  }
  std::size_t parts() const { return head_size / part_channels(); }
  CodeMatrix part(std::size_t index) const;

  // The slow, plain way to read any type.
  float decode(std::size_t token, std::size_t channel) const;

  // Copies at least the first `tokens` tokens to a tile of the same kind.
  void copy_tokens(std::size_t tokens, const Tile& to) const;
};

// One KV head of one layer within a page.
struct HeadPage {
  Tile keys;
  Tile values;

  const Tile& operator[](Side side) const { return side == Side::kKeys ? keys : values; }
};

}  // namespace cairn
