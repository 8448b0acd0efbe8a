#pragma once

#include <ggml.h>

#include <cstddef>
#include <span>
#include <vector>

#include "kv/tile.h"

namespace cairn::gpu {

// How a device holds one tile of a full record, as matrices that ggml can multiply:
//
//   value = (Σ planes * row_scale + row_zero) * column_scale
//
// As in a Tile, rows are what attention sums over; here they are innermost. Keys of a block type
// are ggml's blocks as they are, and floats are one F16 plane; neither has fields.
struct CodeFormat {
  // Some of each code's bits, less half their range.
  struct Plane {
    ggml_type type;
    std::size_t shift;
    std::size_t bits;
  };
  // One array of each part: the planes, then the F16 fields in the order above.
  struct Array {
    ggml_type type;
    std::size_t inner;
    std::size_t outer;
  };

  CodeFormat(CacheType type, Side side, std::size_t head_size);

  std::vector<Array> arrays() const;
  // Fills each array for all of the tile's parts.
  void pack(const Tile& tile, std::span<std::byte* const> arrays) const;

  std::size_t rows = 0;  // Of one part, as are the columns.
  std::size_t columns = 0;
  std::size_t parts = 1;
  std::vector<Plane> planes;
  bool has_row_fields = false;
  bool has_column_scales = false;
};

// The ggml type that rounds like a block type, or GGML_TYPE_COUNT.
ggml_type ggml_twin(CacheType type);

// Writes one token's row of any tile as `type`.
void pack_row(const Tile& tile, std::size_t token, ggml_type type, std::byte* row);

}  // namespace cairn::gpu
