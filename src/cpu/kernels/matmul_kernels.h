#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"

namespace cairn {

// One task multiplies this many weight rows with every token.
inline constexpr std::size_t kTileRows = 64;
inline constexpr std::size_t kChunkColumns = 256;
inline constexpr std::size_t kMatmulScratchBytes = std::size_t{64} << 10;
// Kernels may work on, and write, up to this many tokens too many.
inline constexpr std::size_t kSpareTokens = 1;

// What a kernel wants activations as. Weights and activations are scaled in equal blocks, so that
// a block's dot product is all integers.
enum class InputFormat { kFloat, kSmallBlocks, kSuperBlocks };
inline constexpr std::size_t kInputFormats = 3;

constexpr std::size_t format_index(InputFormat format) {
  return static_cast<std::size_t>(format);
}

// kChunkColumns activations of one token, rounded to -127..127.
struct alignas(64) InputChunk {
  struct SmallBlocks {  // Of 32 columns.
    float scales[8];
    float sums[8];  // Of the scaled codes.
  };
  struct SuperBlock {  // Of all columns.
    std::int16_t sums_of_16[16];
    std::int16_t sums_of_32[8];
    float scale;
  };

  std::int8_t codes[kChunkColumns];
  union {
    SmallBlocks small;
    SuperBlock super;
  };
};

struct MatmulTile {
  ggml_type type;
  const std::byte* weights;  // The tile's rows: packed if the kernel packs, else as in the file.
  std::size_t rows;          // At most kTileRows.
  std::size_t columns;
  std::size_t tokens;
  const float* floats;       // [token][column]
  const InputChunk* chunks;  // [chunk][token], with kSpareTokens more at the end.
  float* output;             // [token][kTileRows]; what lies past `rows` is unspecified.
  std::byte* scratch;        // kMatmulScratchBytes, aligned as InputChunk is.
};

// Of a MatmulTile's `chunks` and of its `output`, with the spare tokens.
constexpr std::size_t input_chunk_bytes(std::size_t columns, std::size_t tokens) {
  return (divide_up(columns, kChunkColumns) * tokens + kSpareTokens) * sizeof(InputChunk);
}

constexpr std::size_t tile_output_bytes(std::size_t tokens) {
  return (tokens + kSpareTokens) * kTileRows * sizeof(float);
}

struct MatmulKernel {
  ggml_type type = GGML_TYPE_COUNT;
  InputFormat input = InputFormat::kFloat;
  void (*multiply)(const MatmulTile& tile) = nullptr;
  // Both are null for a kernel that reads the file's layout. `packed` starts out zeroed.
  std::size_t (*packed_bytes)(std::size_t rows, std::size_t columns) = nullptr;
  void (*pack)(const std::byte* source, std::size_t rows, std::size_t columns,
               std::byte* packed) = nullptr;
};

}  // namespace cairn
