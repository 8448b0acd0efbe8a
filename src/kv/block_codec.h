#pragma once

#include <cstddef>

#include "kv/tile.h"

namespace cairn {

// Encodes one token's `row` into a tile of a block type, with the rounding of llama.cpp's and
// BeeLlama's types of the same names. Tokens of one group of 32 share words, so only one thread
// may write them at a time.
void encode_block_row(const float* row, const Tile& tile, std::size_t token);

}  // namespace cairn
