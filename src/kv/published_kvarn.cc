#include "kv/published_kvarn.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>

namespace cairn {
namespace {

constexpr int kIterations = 16;
constexpr std::size_t kRowAxis = 0;
constexpr std::size_t kColumnAxis = 1;

// Sealing runs in the middle of a step, which must not fail, so nothing here is on the heap.
using Line = std::array<double, kLongestPartSide>;
using Scales = std::array<Line, 2>;  // By axis.

struct PartValues {
  std::array<std::size_t, 2> sizes;  // By axis.
  std::array<std::array<float, kLongestPartSide>, kLongestPartSide> cells;
};

// The sample deviation of each row and each column of the scaled values.
Scales deviations(const PartValues& values, const Scales& scales) {
  Scales sums = {};
  Scales squares = {};
  for (std::size_t row = 0; row < values.sizes[kRowAxis]; ++row) {
    for (std::size_t column = 0; column < values.sizes[kColumnAxis]; ++column) {
      const double value =
          values.cells[row][column] / (scales[kRowAxis][row] * scales[kColumnAxis][column]);
      sums[kRowAxis][row] += value;
      sums[kColumnAxis][column] += value;
      squares[kRowAxis][row] += value * value;
      squares[kColumnAxis][column] += value * value;
    }
  }
  for (const std::size_t axis : {kRowAxis, kColumnAxis}) {
    const auto count = static_cast<double>(values.sizes[1 - axis]);
    for (std::size_t index = 0; index < values.sizes[axis]; ++index) {
      const double spread = squares[axis][index] - sums[axis][index] * sums[axis][index] / count;
      sums[axis][index] = std::sqrt(std::max(spread, 0.0) / (count - 1));
    }
  }
  return sums;
}

double imbalance(const PartValues& values, const Scales& spreads) {
  double total = 0;
  for (const std::size_t axis : {kRowAxis, kColumnAxis}) {
    const auto line = std::span(spreads[axis]).first(values.sizes[axis]);
    total += std::ranges::max(line) / std::max(std::ranges::min(line), 1e-8);
  }
  return total;
}

Scales balance(const PartValues& values) {
  Scales scales;
  for (Line& line : scales) {
    line.fill(1);
  }
  Scales spreads = deviations(values, scales);
  Scales best = scales;
  double least = imbalance(values, spreads);
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    for (const std::size_t axis : {kColumnAxis, kRowAxis}) {
      for (std::size_t index = 0; index < values.sizes[axis]; ++index) {
        const double scale = scales[axis][index] * std::clamp(spreads[axis][index], 1e-3, 1e3);
        scales[axis][index] = std::clamp(scale, std::exp(-0.3), std::exp(10.0));
      }
      spreads = deviations(values, scales);
    }
    if (imbalance(values, spreads) <= least) {
      least = imbalance(values, spreads);
      best = scales;
    }
  }
  return best;
}

}  // namespace

void encode_published_kvarn(const Tile& exact, const Tile& record, std::size_t part) {
  const CodeMatrix matrix = record.part(part);
  const std::size_t first = part * record.part_channels();
  PartValues values = {{matrix.rows, matrix.columns}, {}};
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    for (std::size_t column = 0; column < matrix.columns; ++column) {
      values.cells[row][column] = record.side == Side::kKeys ? exact.decode(column, first + row)
                                                             : exact.decode(row, first + column);
    }
  }
  const Scales scales = balance(values);
  for (std::size_t column = 0; column < matrix.columns; ++column) {
    matrix.column_scales[column] = to_finite_f16(static_cast<float>(scales[kColumnAxis][column]));
  }
  const auto largest_code = static_cast<double>((1U << matrix.bits) - 1);
  std::array<std::uint8_t, kLongestPartSide> codes = {};
  Line line = {};
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    const double scale = scales[kRowAxis][row];
    for (std::size_t column = 0; column < matrix.columns; ++column) {
      line[column] = values.cells[row][column] / (scale * scales[kColumnAxis][column]);
    }
    const auto [lowest, highest] = std::ranges::minmax(std::span(line).first(matrix.columns));
    const double step = std::max((highest - lowest) / largest_code, 1e-10);
    for (std::size_t column = 0; column < matrix.columns; ++column) {
      const double code = std::round((line[column] - lowest) / step);
      codes[column] = static_cast<std::uint8_t>(std::min(std::max(0.0, code), largest_code));
    }
    for (std::size_t column = 0; column < matrix.columns; column += 32) {
      matrix.set_across(row, column, &codes[column]);
    }
    matrix.row_scales[row] = to_finite_f16(static_cast<float>(scale * step));
    matrix.row_zeros[row] = to_finite_f16(static_cast<float>(scale * lowest));
  }
}

}  // namespace cairn
