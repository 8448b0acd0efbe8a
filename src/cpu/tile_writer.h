#pragma once

#include <cstddef>

#include "cpu/kernels/kernels.h"
#include "kv/cache_layout.h"

namespace cairn {

// The one way into a page, whichever back end computed the rows.

// Stores one token's row in a tile of a float or block type.
void write_row(const Kernels& kernels, const float* row, const Tile& tile, std::size_t token);

// Fills a record from a full exact tile, with seal_bytes of scratch memory.
void seal_tile(const Kernels& kernels, KvarnEncoder encoder, const Tile& exact, const Tile& record,
               std::byte* scratch);
std::size_t seal_bytes(const StateShape& shape);

}  // namespace cairn
