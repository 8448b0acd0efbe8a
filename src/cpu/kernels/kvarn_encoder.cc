// Encodes KVarN records: value = (code * row_scale + row_zero) * column_scale.
//
// The published encoder evens out deviations and rounds each row between its extremes. This one
// estimates the columns' scales around the rows' means, which are large in keys, and then refits
// each row to its own codes by least squares.

#include <algorithm>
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

constexpr std::size_t kLongestSide = 128;
constexpr int kBalancings = 2;
constexpr int kRefits = 3;
constexpr int kColumnRefits = 1;
constexpr int kStarts = 1;
constexpr float kStartStep = 0.03;
constexpr float kClip = 0.5;
constexpr float kUnbiasK = 0;
constexpr float kUnbiasV = 0;
constexpr float kPower = 1;

// A row's levels, before the columns' scales.
struct Grid {
  float step;
  float lowest;
};

class Encoder {
 public:
  Encoder(const CodeMatrix& matrix, float* values)
      : matrix_(matrix),
        rows_(matrix.rows),
        columns_(matrix.columns),
        largest_code_(static_cast<float>((1U << matrix.bits) - 1)),
        values_(values) {
    std::fill_n(scales_, columns_, 1.0F);
    std::fill_n(inverses_, columns_, 1.0F);
    std::fill_n(weights_, columns_, 1.0F);
  }

  void encode(Side side) {
    for (int round = 0; round < kBalancings; ++round) {
      measure_rows();
      balance_columns();
    }
    round_column_scales();
    measure_rows();
    std::fill_n(errors_, rows_, INFINITY);
    for (int start = 0; start < kStarts; ++start) {
      for (std::size_t row = 0; row < rows_; ++row) {
        trials_[row] = first_grid(row, start);
      }
      refit_rows();
    }
    for (int round = 0; round < kRefits; ++round) {
      std::copy_n(grids_, rows_, trials_);
      refit_rows();
    }
    write(side);
  }

 private:
  F32 at(std::size_t row, std::size_t column) const {
    return hn::Load(kF32, values_ + row * columns_ + column);
  }
  F32 scaled(std::size_t row, std::size_t column) const {
    return at(row, column) * hn::Load(kF32, inverses_ + column);
  }
  F32 nearest_code(F32 value, F32 factor, F32 shift) const {
    const F32 position = hn::MulAdd(value, factor, shift);
    return hn::Round(hn::Min(hn::Max(position, hn::Zero(kF32)), hn::Set(kF32, largest_code_)));
  }
  static float inverse(float step) { return step > 1e-30F ? 1 / step : 0; }

  void measure_rows() {
    const auto count = static_cast<float>(columns_);
    for (std::size_t row = 0; row < rows_; ++row) {
      // Sums around one member keep their digits when the mean dwarfs the spread.
      const float pivot = values_[row * columns_] * inverses_[0];
      F32 sum = hn::Zero(kF32);
      F32 squares = hn::Zero(kF32);
      F32 lowest = hn::Zero(kF32);
      F32 highest = hn::Zero(kF32);
      for (std::size_t column = 0; column < columns_; column += kLanes) {
        const F32 value = scaled(row, column) - hn::Set(kF32, pivot);
        sum += value;
        squares = hn::MulAdd(value, value, squares);
        lowest = hn::Min(lowest, value);
        highest = hn::Max(highest, value);
      }
      const float mean = hn::ReduceSum(kF32, sum) / count;
      means_[row] = pivot + mean;
      variances_[row] = std::max(hn::ReduceSum(kF32, squares) / count - mean * mean, 0.0F);
      lowest_[row] = pivot + hn::ReduceMin(kF32, lowest);
      highest_[row] = pivot + hn::ReduceMax(kF32, highest);
    }
  }

  // The likeliest scales if each row, divided by them, is normal with its mean and variance. For
  // u = 1 / scale that is the root of u² Σ x²/variance - u Σ x mean/variance - rows.
  void balance_columns() {
    float floor = 0;
    for (std::size_t row = 0; row < rows_; ++row) {
      floor += variances_[row];
    }
    floor = floor / static_cast<float>(rows_) * 1e-4F + 1e-20F;
    alignas(64) float precisions[kLongestSide];
    for (std::size_t row = 0; row < rows_; ++row) {
      precisions[row] = 1 / (variances_[row] + floor);
    }
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      F32 squares = hn::Zero(kF32);
      F32 products = hn::Zero(kF32);
      for (std::size_t row = 0; row < rows_; ++row) {
        const F32 weighted = at(row, column) * hn::Set(kF32, precisions[row]);
        squares = hn::MulAdd(weighted, at(row, column), squares);
        products = hn::MulAdd(weighted, hn::Set(kF32, means_[row]), products);
      }
      const F32 count = hn::Set(kF32, static_cast<float>(rows_));
      const F32 root = hn::Sqrt(hn::MulAdd(products, products, hn::Set(kF32, 4) * squares * count));
      const F32 scale = (squares + squares) / hn::Max(products + root, hn::Set(kF32, 1e-30F));
      set_scales(column, hn::Min(hn::Max(scale, hn::Set(kF32, 1.0F / 256)), hn::Set(kF32, 256)));
    }
  }

  void set_scales(std::size_t column, F32 scale) {
    hn::Store(scale, kF32, scales_ + column);
    hn::Store(hn::Set(kF32, 1) / scale, kF32, inverses_ + column);
    hn::Store(kPower > 0 ? scale * scale : hn::Set(kF32, 1), kF32, weights_ + column);
  }

  void round_column_scales() {
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      F16Type::store(hn::Load(kF32, scales_ + column), matrix_.column_scales + column);
      set_scales(column, load_f16(matrix_.column_scales + column));
    }
  }

  Grid first_grid(std::size_t row, int start) const {
    const float range = highest_[row] - lowest_[row];
    const float inset = range / (largest_code_ + 1);
    const float low = inset * (kClip + kStartStep * static_cast<float>(start % 2 * 2 - 1) *
                                           (start > 0) * static_cast<float>((start + 3) / 4));
    const float high = inset * (kClip + kStartStep * static_cast<float>(start / 2 % 2 * 2 - 1) *
                                            (start > 0) * static_cast<float>((start + 3) / 4));
    return {(range - low - high) / largest_code_, lowest_[row] + low};
  }

  // Rounds each row to its trial grid, fits a grid to those codes, and keeps it if it is the best.
  void refit_rows() {
    float total_weight = 0;
    for (std::size_t column = 0; column < columns_; ++column) {
      total_weight += weights_[column];
    }
    for (std::size_t row = 0; row < rows_; ++row) {
      const Grid trial = trials_[row];
      const F32 factor = hn::Set(kF32, inverse(trial.step));
      const F32 shift = hn::Set(kF32, -trial.lowest * inverse(trial.step));
      F32 codes = hn::Zero(kF32), squares = codes, misses = codes, products = codes, errors = codes;
      for (std::size_t column = 0; column < columns_; column += kLanes) {
        const F32 value = scaled(row, column);
        const F32 code = nearest_code(value, factor, shift);
        const F32 miss = hn::MulAdd(value, factor, shift) - code;
        const F32 weight = hn::Load(kF32, weights_ + column);
        const F32 weighted = weight * code;
        const F32 weighted_miss = weight * miss;
        codes += weighted;
        squares = hn::MulAdd(weighted, code, squares);
        misses += weighted_miss;
        products = hn::MulAdd(weighted, miss, products);
        errors = hn::MulAdd(weighted_miss, miss, errors);
      }
      const float mean_code = hn::ReduceSum(kF32, codes) / total_weight;
      const float mean_miss = hn::ReduceSum(kF32, misses) / total_weight;
      const float spread = hn::ReduceSum(kF32, squares) / total_weight - mean_code * mean_code;
      const float covariance = hn::ReduceSum(kF32, products) / total_weight - mean_code * mean_miss;
      const float slope = spread > 1e-3F ? covariance / spread : 0;
      const float error = (hn::ReduceSum(kF32, errors) / total_weight - mean_miss * mean_miss -
                           slope * covariance) *
                          trial.step * trial.step;
      if (!(error >= errors_[row])) {
        errors_[row] = error;
        grids_[row] = {trial.step * (1 + slope),
                       trial.lowest + trial.step * (mean_miss - slope * mean_code)};
      }
    }
  }

  void write(Side side) {
    alignas(64) float steps[kLongestSide];
    alignas(64) float zeros[kLongestSide];
    alignas(64) float factors[kLongestSide];
    alignas(64) float shifts[kLongestSide];
    for (std::size_t row = 0; row < rows_; ++row) {
      steps[row] = grids_[row].step;
      zeros[row] = grids_[row].lowest;
      factors[row] = inverse(steps[row]);
      shifts[row] = -zeros[row] * factors[row];
    }
    const float unbias = side == Side::kKeys ? kUnbiasK : kUnbiasV;
    const std::size_t low_bits = matrix_.low_bits();
    for (std::size_t column = 0; column < columns_; column += kLanes) {
      F32 products = hn::Zero(kF32);
      F32 squares = hn::Zero(kF32);
      for (std::size_t first = 0; first < rows_; first += CodeMatrix::kStripRows) {
        I32 pairs[CodeMatrix::kStripRows / 2];
        for (std::size_t row = first; row < first + CodeMatrix::kStripRows; ++row) {
          const F32 code = nearest_code(scaled(row, column), hn::Set(kF32, factors[row]),
                                        hn::Set(kF32, shifts[row]));
          const F32 level = hn::MulAdd(code, hn::Set(kF32, steps[row]), hn::Set(kF32, zeros[row]));
          products = hn::MulAdd(level, at(row, column), products);
          squares = hn::MulAdd(level, level, squares);
          const I32 whole = hn::ConvertTo(kI32, code);
          I32& pair = pairs[(row - first) / 2];
          pair = row % 2 == 0 ? whole : hn::Or(pair, hn::ShiftLeft<16>(whole));
        }
        write_plane(pairs, low_bits, 0, matrix_.word(first, column));
        write_plane(pairs, matrix_.bits - low_bits, low_bits, matrix_.word(first, column));
      }
      if (kColumnRefits) {
        F16Type::store(hn::IfThenElse(squares > hn::Set(kF32, 1e-30F), products / squares,
                                      hn::Load(kF32, scales_ + column)),
                       matrix_.column_scales + column);
      }
    }
    for (std::size_t row = 0; row < rows_; ++row) {
      const float gain = 1 + unbias * errors_[row] / (variances_[row] + 1e-30F);
      steps[row] *= gain;
      zeros[row] = means_[row] + (zeros[row] - means_[row]) * gain;
    }
    for (std::size_t row = 0; row < rows_; row += kLanes) {
      F16Type::store(hn::Load(kF32, steps + row), matrix_.row_scales + row);
      F16Type::store(hn::Load(kF32, zeros + row), matrix_.row_zeros + row);
    }
  }

  static void write_plane(const I32* pair, std::size_t width, std::size_t from, std::byte* strip) {
    const I32 mask = hn::Set(kI32, 0x10001 * ((1 << width) - 1));
    for (std::size_t line = from; line < from + width; ++line) {
      I32 words = hn::Zero(kI32);
      for (std::size_t shift = 0; shift < 16; shift += width, ++pair) {
        const I32 field = hn::And(hn::ShiftRightSame(*pair, static_cast<int>(from)), mask);
        words = hn::Or(words, hn::ShiftLeftSame(field, static_cast<int>(shift)));
      }
      hn::StoreU(words, kI32,
                 reinterpret_cast<std::int32_t*>(strip + line * CodeMatrix::kLineBytes));
    }
  }

  const CodeMatrix& matrix_;
  std::size_t rows_;
  std::size_t columns_;
  float largest_code_;
  const float* values_;  // [row][column]
  alignas(64) float scales_[kLongestSide];
  alignas(64) float inverses_[kLongestSide];
  alignas(64) float weights_[kLongestSide];
  float means_[kLongestSide];
  float variances_[kLongestSide];
  float lowest_[kLongestSide];
  float highest_[kLongestSide];
  float errors_[kLongestSide];
  Grid trials_[kLongestSide];
  Grid grids_[kLongestSide];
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
                            : saturate(Bf16Type::load(stored, Whole()), 65504);
      hn::Store(value, kF32, values + row * matrix.columns + column);
    }
  }
  Encoder(matrix, values).encode(record.side);
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
