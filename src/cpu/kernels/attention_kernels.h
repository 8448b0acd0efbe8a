#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <span>
#include <utility>

#include "base/arithmetic.h"
#include "kv/tile.h"

namespace cairn {

// How many floats kernels write for one head's values.
constexpr std::size_t padded_head_size(std::size_t head_size) {
  return round_up(head_size, Tile::kFloatPanelColumns);
}

// Attention of one query over some keys, before the division that ends the softmax.
struct PartialAttention {
  float largest;  // Of the scores.
  float weight;   // Σ exp(score - largest)
  float* values;  // Σ exp(score - largest) * value, in padded_head_size floats.
};

// One query's visit to one page.
struct PageQuery {
  const float* query;  // Already scaled and rotated.
  // The page's tokens that it reads: at least one.
  std::size_t begin;
  std::size_t end;
  PartialAttention* result;
  std::bitset<kPageTokens> skipped = {};  // Some of those, but not the first.
};

// One query's product with a tile: output[column] = Σ factors[row] * tile[row][column]. Scores and
// weighted values are both of this form. Only the tokens from `begin` to `end` count: of keys, the
// other outputs are unspecified, and of values, the other factors must be 0.
struct TileProduct {
  const float* factors;
  float* output;
  std::size_t begin;
  std::size_t end;
};
inline constexpr std::size_t kMostTileProducts = 48;

// From the first token that any of them reads to the end of the last.
inline std::pair<std::size_t, std::size_t> token_range(std::span<const TileProduct> products) {
  return {std::ranges::min(products, {}, &TileProduct::begin).begin,
          std::ranges::max(products, {}, &TileProduct::end).end};
}

// The size of the first of the fewest groups of at most `most`: two of four beat six and two.
constexpr std::size_t even_share(std::size_t count, std::size_t most) {
  return divide_up(count, divide_up(count, most));
}

inline constexpr std::size_t kSealScratchBytes = kPageTokens * kKvarnPartChannels * sizeof(float);

// A query's result is the merge, in order, of one partial result for each page that it reads.
// Those do not depend on which other queries visit the page with it, nor on which thread does.
struct AttentionKernels {
  // Stores one token's row in a tile of a float type.
  void (*write_floats)(const float* row, const Tile& tile, std::size_t token);
  // Fills one part of a KVarN record from a full exact tile.
  void (*seal)(const Tile& exact, const Tile& record, std::size_t part, std::byte* scratch);
  // Meanwhile it fetches `next`, the keys of the page that will be read after this one.
  void (*attend)(const HeadPage& page, std::span<const PageQuery> queries, const std::byte* next);
  void (*merge)(PartialAttention& total, const PartialAttention& next, std::size_t head_size);
  // For a tile of a float type. It fetches what lies `ahead` bytes past each line that it reads.
  void (*multiply_floats)(const Tile& tile, std::span<const TileProduct> products,
                          std::ptrdiff_t ahead);
};

}  // namespace cairn
