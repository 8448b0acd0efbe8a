// Encodes KVarN records: value = (code * row_scale + row_zero) * column_scale.
//
// 1. Columns' scales are estimated around the rows' means, which are large in keys.
// 2. Each row tries a few grids, refits each to its codes by least squares, and keeps the best.
// 3. Least squares shrinks values towards the mean, which flattens the very scores that matter.
//    So rows, then columns, are stretched until their errors are orthogonal to them. That raises
//    the squared error and lowers the KL divergence.

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/kvarn_encoder.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/float_types-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

constexpr int kBalancings = 2;

// How far inside a row's extremes its first grids begin and end, in steps.
struct Insets {
  float low;
  float high;
};
constexpr std::array<Insets, 4> kFirstInsets = {
    {{0.2F, 0.2F}, {0.8F, 0.2F}, {0.2F, 0.8F}, {0.7F, 0.7F}}};

float inverse(float step) {
  return step > 1e-30F ? 1 / step : 0;
}

// A row's levels, before the columns' scales.
struct Grid {
  float step;
  float lowest;

  HWY_INLINE F32 position(F32 value, float inverse_step) const {
    return hn::MulAdd(value, hn::Set(kF32, inverse_step), hn::Set(kF32, -lowest * inverse_step));
  }
};

struct RowSummary {
  float mean;
  float variance;
  float lowest;
  float highest;
};

struct Fit {
  Grid grid;
  float error;  // Mean square.
};

class Encoder {
 public:
  // It overwrites `values`, which are [row][column].
  Encoder(const CodeMatrix& matrix, float* values)
      : matrix_(matrix),
        rows_(matrix.rows),
        columns_(matrix.columns),
        largest_code_(static_cast<float>((1U << matrix.bits) - 1)),
        values_(values) {
    std::fill_n(scales_, columns_, 1.0F);
  }

  void encode() {
    for (int round = 0; round < kBalancings; ++round) {
      summarise_rows();
      balance_columns();
    }
    summarise_rows();
    weigh_columns();
    // Rows are the inner loop, so that one's sums overlap the next one's wait for its own.
    for (const Insets& insets : kFirstInsets) {
      for (std::size_t row = 0; row < rows_; ++row) {
        const Fit fit = refit(row, inset_grid(summaries_[row], insets));
        fits_[row] =
            &insets == kFirstInsets.data() || fit.error < fits_[row].error ? fit : fits_[row];
      }
    }
    for (std::size_t row = 0; row < rows_; ++row) {
      fits_[row] = refit(row, fits_[row].grid);
    }
    write_rows();
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      write_columns(column);
    }
  }

 private:
  float* at(std::size_t row, std::size_t column) const { return values_ + row * columns_ + column; }

  HWY_INLINE F32 nearest_code(F32 position) const {
    // Adding this drops the fraction, on units that are less busy than the one that rounds.
    const F32 rounder = hn::Set(kF32, 0x1.8p23F);
    const F32 held = hn::Min(hn::Max(position, hn::Zero(kF32)), hn::Set(kF32, largest_code_));
    return held + rounder - rounder;
  }

  void summarise_rows() {
    const float share = 1 / static_cast<float>(columns_);
    for (std::size_t row = 0; row < rows_; ++row) {
      // Sums around one member keep their digits when the mean dwarfs the spread.
      const float pivot = *at(row, 0);
      F32 sum = hn::Zero(kF32);
      F32 squares = sum;
      F32 lowest = sum;
      F32 highest = sum;
      for (std::size_t column = 0; column < columns_; column += kLanes) {
        const F32 value = hn::Load(kF32, at(row, column)) - hn::Set(kF32, pivot);
        sum += value;
        squares = hn::MulAdd(value, value, squares);
        lowest = hn::Min(lowest, value);
        highest = hn::Max(highest, value);
      }
      const float mean = hn::ReduceSum(kF32, sum) * share;
      summaries_[row] = {pivot + mean,
                         std::max(hn::ReduceSum(kF32, squares) * share - mean * mean, 0.0F),
                         pivot + hn::ReduceMin(kF32, lowest), pivot + hn::ReduceMax(kF32, highest)};
    }
  }

  // Divides each column by its likeliest scale if rows are normal with their means and variances.
  // For u = 1 / scale that is the root of u² Σ x²/variance - u Σ x mean/variance - rows.
  void balance_columns() {
    const auto count = static_cast<float>(rows_);
    float floor = 1e-20F;
    for (const RowSummary& row : std::span(summaries_, rows_)) {
      floor += (1e-4F * row.variance + 1e-8F * row.mean * row.mean) / count;
    }
    float precisions[kLongestPartSide];
    for (std::size_t row = 0; row < rows_; ++row) {
      precisions[row] = 1 / (summaries_[row].variance + floor);
    }
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      F32 squares = hn::Zero(kF32);
      F32 products = squares;
      for (std::size_t row = 0; row < rows_; ++row) {
        const F32 value = hn::Load(kF32, at(row, column));
        const F32 weighted = value * hn::Set(kF32, precisions[row]);
        squares = hn::MulAdd(weighted, value, squares);
        products = hn::MulAdd(weighted, hn::Set(kF32, summaries_[row].mean), products);
      }
      const F32 root = hn::Sqrt(hn::MulAdd(products, products, squares * hn::Set(kF32, 4 * count)));
      const F32 likeliest = (squares + squares) / hn::Max(products + root, hn::Set(kF32, 1e-30F));
      const F32 scale = hn::Clamp(likeliest, hn::Set(kF32, 1.0F / 16), hn::Set(kF32, 16));
      hn::Store(hn::Load(kF32, scales_ + column) * scale, kF32, scales_ + column);
      const F32 factor = hn::Set(kF32, 1) / scale;
      for (std::size_t row = 0; row < rows_; ++row) {
        hn::Store(hn::Load(kF32, at(row, column)) * factor, kF32, at(row, column));
      }
    }
  }

  // An error counts as it will once its column is scaled back. The weights sum to 1.
  void weigh_columns() {
    const F32 share = hn::Set(kF32, 1 / sum_of_squares(scales_, columns_));
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      const F32 scale = hn::Load(kF32, scales_ + column);
      hn::Store(scale * scale * share, kF32, weights_ + column);
    }
  }

  Grid inset_grid(const RowSummary& row, const Insets& insets) const {
    const float step = (row.highest - row.lowest) / (largest_code_ + insets.low + insets.high);
    return {step, row.lowest + insets.low * step};
  }

  // Rounds the row to `grid`, and fits a line to what each code misses by.
  HWY_INLINE Fit refit(std::size_t row, const Grid& grid) const {
    const float inverse_step = inverse(grid.step);
    F32 codes = hn::Zero(kF32);
    F32 misses = codes;
    F32 code_squares = codes;
    F32 products = codes;
    F32 miss_squares = codes;
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      const F32 position = grid.position(hn::Load(kF32, at(row, column)), inverse_step);
      const F32 code = nearest_code(position);
      const F32 miss = position - code;
      const F32 weighted_code = hn::Load(kF32, weights_ + column) * code;
      const F32 weighted_miss = hn::Load(kF32, weights_ + column) * miss;
      codes += weighted_code;
      misses += weighted_miss;
      code_squares = hn::MulAdd(weighted_code, code, code_squares);
      products = hn::MulAdd(weighted_code, miss, products);
      miss_squares = hn::MulAdd(weighted_miss, miss, miss_squares);
    }
    const float code = hn::ReduceSum(kF32, codes);
    const float miss = hn::ReduceSum(kF32, misses);
    const float spread = hn::ReduceSum(kF32, code_squares) - code * code;
    const float covariance = hn::ReduceSum(kF32, products) - code * miss;
    const float slope = spread > 0.1F ? covariance / spread : 0;
    const float left = hn::ReduceSum(kF32, miss_squares) - miss * miss - slope * covariance;
    return {{grid.step * (1 + slope), grid.lowest + grid.step * (miss - slope * code)},
            left * grid.step * grid.step};
  }

  // The rows' and columns' fields share the values' magnitude, so that neither leaves F16's range.
  void write_rows() {
    float largest = 0;
    for (const RowSummary& row : std::span(summaries_, rows_)) {
      largest = std::max({largest, -row.lowest, row.highest});
    }
    columns_share_ = std::clamp(std::sqrt(largest), 1.0F / 64, 64.0F);
    const F32 rows_share = hn::Set(kF32, 1 / columns_share_);
    for (std::size_t row = 0; row < rows_; ++row) {
      const RowSummary& summary = summaries_[row];
      const Grid& grid = fits_[row].grid;
      const float stretch = 1 + std::min(fits_[row].error * inverse(summary.variance), 0.5F);
      steps_[row] = grid.step * stretch;
      zeros_[row] = summary.mean + (grid.lowest - summary.mean) * stretch;
      inverse_steps_[row] = inverse(grid.step);
    }
    for (std::size_t row = 0; row < rows_; row += kLanes) {
      F16Type::store(hn::Load(kF32, steps_ + row) * rows_share, matrix_.row_scales + row);
      F16Type::store(hn::Load(kF32, zeros_ + row) * rows_share, matrix_.row_zeros + row);
    }
  }

  // The codes and scales of one vector of columns.
  void write_columns(std::size_t column) const {
    F32 squares = hn::Zero(kF32);
    F32 products = squares;
    const auto code_of = [&](std::size_t row) CAIRN_INLINE_LAMBDA {
      const F32 value = hn::Load(kF32, at(row, column));
      const F32 code = nearest_code(fits_[row].grid.position(value, inverse_steps_[row]));
      const F32 level = hn::MulAdd(code, hn::Set(kF32, steps_[row]), hn::Set(kF32, zeros_[row]));
      squares = hn::MulAdd(value, value, squares);
      products = hn::MulAdd(value, level, products);
      return hn::NearestInt(code);
    };
    const std::size_t low_bits = matrix_.low_bits();
    for (std::size_t first = 0; first < rows_; first += CodeMatrix::kStripRows) {
      I32 quads[CodeMatrix::kStripRows / 4];
      set_zero(quads);
      for (std::size_t quad = 0; quad < std::size(quads); ++quad) {
        CAIRN_UNROLL
        for (int byte = 0; byte < 4; ++byte) {
          const I32 code = code_of(first + 4 * quad + static_cast<std::size_t>(byte));
          quads[quad] = hn::Or(quads[quad], hn::ShiftLeftSame(code, 8 * byte));
        }
      }
      write_plane(quads, low_bits, 0, matrix_.word(first, column));
      write_plane(quads, matrix_.bits - low_bits, low_bits, matrix_.word(first, column));
    }
    // A column too small for the grids keeps almost no likeness to stretch.
    const F32 stretch =
        hn::Min(squares / hn::Max(products, hn::Set(kF32, 1e-30F)), hn::Set(kF32, 2));
    F16Type::store(hn::Load(kF32, scales_ + column) * stretch * hn::Set(kF32, columns_share_),
                   matrix_.column_scales + column);
  }

  static void write_plane(const I32* quad, std::size_t width, std::size_t from, std::byte* strip) {
    const I32 mask = hn::BitCast(kI32, hn::Set(kU8, static_cast<std::uint8_t>((1U << width) - 1)));
    for (std::size_t line = from; line < from + width; ++line) {
      I32 words = hn::Zero(kI32);
      for (std::size_t shift = 0; shift < 8; shift += width, ++quad) {
        const I32 field = hn::And(hn::ShiftRightSame(*quad, static_cast<int>(from)), mask);
        words = hn::Or(words, hn::ShiftLeftSame(field, static_cast<int>(shift)));
      }
      hn::StoreU(words, kI32,
                 reinterpret_cast<std::int32_t*>(strip + line * CodeMatrix::kLineBytes));
    }
  }

  alignas(64) float scales_[kLongestPartSide];
  alignas(64) float weights_[kLongestPartSide];
  alignas(64) float steps_[kLongestPartSide];
  alignas(64) float zeros_[kLongestPartSide];
  float inverse_steps_[kLongestPartSide];
  RowSummary summaries_[kLongestPartSide];
  Fit fits_[kLongestPartSide];
  const CodeMatrix& matrix_;
  std::size_t rows_;
  std::size_t columns_;
  float largest_code_;
  float columns_share_ = 1;
  float* values_;
};

}  // namespace

void seal(const Tile& exact, const Tile& record, std::size_t part, std::byte* scratch) {
  const CodeMatrix matrix = record.part(part);
  const std::size_t first = part * record.part_channels();
  const bool keys = record.side == Side::kKeys;
  auto* values = reinterpret_cast<float*>(scratch);
  for (std::size_t column = 0; column < matrix.columns; column += kLanes) {
    const auto* stored = reinterpret_cast<const std::uint16_t*>(exact.data) +
                         exact.float_index(keys ? first : 0, column + (keys ? 0 : first));
    for (std::size_t row = 0; row < matrix.rows; ++row, stored += Tile::kFloatPanelColumns) {
      const F32 value = exact.type == CacheType::kF16
                            ? F16Type::load(stored, Whole())
                            : saturate(Bf16Type::load(stored, Whole()), kLargestF16);
      hn::Store(value, kF32, values + row * matrix.columns + column);
    }
  }
  Encoder(matrix, values).encode();
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
