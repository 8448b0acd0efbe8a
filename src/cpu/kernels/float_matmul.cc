// Products with float activations, straight from the file's layout. Lanes run along a row.

#include <algorithm>
#include <span>

#include "cpu/kernels/kernels.h"
#include "weights/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/float_matmul.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/float_types-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

constexpr std::size_t kRowsAtOnce = 4;
constexpr std::size_t kTokensAtOnce = 3;
// A sum is cut at multiples of this, so that its operands stay in cache however long the rows are.
constexpr std::size_t kSliceColumns = 1024;
constexpr std::size_t kSliceRows = kMatmulScratchBytes / sizeof(float) / kSliceColumns;

// Part of a tile: some rows by some columns.
template <class Weights>
struct Slice {
  const typename Weights::Stored* weights;
  std::size_t stride;
  std::size_t first_row;
  std::size_t rows;
  std::size_t first_column;
  std::size_t columns;
};

template <std::size_t kTokens, class Weights>
void add_products(const MatmulTile& tile, const Slice<Weights>& slice, std::size_t first_token) {
  const float* input = tile.floats + first_token * tile.columns + slice.first_column;
  for (std::size_t first = 0; first < slice.rows; first += kRowsAtOnce) {
    const typename Weights::Stored* rows[kRowsAtOnce];
    F32 sums[kRowsAtOnce][kTokens];
    CAIRN_UNROLL
    for (std::size_t row = 0; row < kRowsAtOnce; ++row) {
      rows[row] = slice.weights + std::min(first + row, slice.rows - 1) * slice.stride;
      CAIRN_UNROLL
      for (std::size_t token = 0; token < kTokens; ++token) {
        sums[row][token] = hn::Zero(kF32);
      }
    }
    for_each_vector(slice.columns, [&](std::size_t column, auto lanes) CAIRN_INLINE_LAMBDA {
      CAIRN_UNROLL
      for (std::size_t row = 0; row < kRowsAtOnce; ++row) {
        if constexpr (kTokens < kTokensAtOnce) {
          prefetch(rows[row] + column, kRowsAtOnce * slice.stride * sizeof(*rows[row]));
        }
        const F32 weight = Weights::load(rows[row] + column, lanes);
        CAIRN_UNROLL
        for (std::size_t token = 0; token < kTokens; ++token) {
          const F32 value = lanes.load(input + token * tile.columns + column);
          sums[row][token] = hn::MulAdd(weight, value, sums[row][token]);
        }
      }
    });
    CAIRN_UNROLL
    for (std::size_t token = 0; token < kTokens; ++token) {
      float* output = tile.output + (first_token + token) * kTileRows + slice.first_row + first;
      CAIRN_UNROLL
      for (std::size_t row = 0; row < kRowsAtOnce; ++row) {
        output[row] += hn::ReduceSum(kF32, sums[row][token]);
      }
    }
  }
}

template <class Weights>
void add_slice(const MatmulTile& tile, const Slice<Weights>& slice) {
  std::size_t token = 0;
  for (; token + kTokensAtOnce <= tile.tokens; token += kTokensAtOnce) {
    add_products<kTokensAtOnce>(tile, slice, token);
  }
  if (tile.tokens - token == 2) {
    add_products<2>(tile, slice, token);
  } else if (tile.tokens - token == 1) {
    add_products<1>(tile, slice, token);
  }
}

template <class Weights>
void multiply_floats(const MatmulTile& tile) {
  std::fill_n(tile.output, tile.tokens * kTileRows, 0.0F);
  const auto* weights = reinterpret_cast<const typename Weights::Stored*>(tile.weights);
  for (std::size_t column = 0; column < tile.columns; column += kSliceColumns) {
    const std::size_t columns = std::min(kSliceColumns, tile.columns - column);
    add_slice<Weights>(tile, {weights + column, tile.columns, 0, tile.rows, column, columns});
  }
}

void multiply_decoded(const MatmulTile& tile) {
  std::fill_n(tile.output, tile.tokens * kTileRows, 0.0F);
  const auto bytes_of = [&](std::size_t columns) {
    return ggml_row_size(tile.type, static_cast<std::int64_t>(columns));
  };
  const std::size_t row_bytes = bytes_of(tile.columns);
  auto* decoded = reinterpret_cast<float*>(tile.scratch);
  for (std::size_t first = 0; first < tile.rows; first += kSliceRows) {
    const std::size_t rows = std::min(kSliceRows, tile.rows - first);
    for (std::size_t column = 0; column < tile.columns; column += kSliceColumns) {
      const std::size_t columns = std::min(kSliceColumns, tile.columns - column);
      const std::byte* encoded = tile.weights + first * row_bytes + bytes_of(column);
      for (std::size_t row = 0; row < rows; ++row) {
        decode_values(tile.type, encoded + row * row_bytes, {decoded + row * columns, columns});
      }
      add_slice<F32Type>(tile, {decoded, columns, first, rows, column, columns});
    }
  }
}

}  // namespace

void add_float_matmuls(Kernels& kernels) {
  auto& tuned = kernels.tuned_matmuls;
  tuned.push_back({GGML_TYPE_F32, InputFormat::kFloat, multiply_floats<F32Type>});
  tuned.push_back({GGML_TYPE_F16, InputFormat::kFloat, multiply_floats<F16Type>});
  tuned.push_back({GGML_TYPE_BF16, InputFormat::kFloat, multiply_floats<Bf16Type>});
  kernels.decoding_matmul.multiply = multiply_decoded;
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
