#include "kv/code_matrix.h"

#include <ggml.h>

#include <algorithm>

namespace cairn {
namespace {

constexpr std::size_t kLineHalves = CodeMatrix::kLineBytes / 2;

// Where one plane keeps a row's bits.
struct Field {
  std::size_t half;  // Counted from the first word of the column's strip.
  std::size_t shift;
  unsigned mask;
  std::size_t from;  // The code's bit that the plane starts at.
};

template <class Body>
void for_each_field(const CodeMatrix& matrix, std::size_t row, const Body& body) {
  const std::size_t low = matrix.low_bits();
  const auto field = [&](std::size_t width, std::size_t from) {
    const std::size_t bit = row % CodeMatrix::kStripRows / 2 * width;
    return Field{(from + bit / 16) * kLineHalves + row % 2, bit % 16, (1U << width) - 1, from};
  };
  body(field(low, 0));
  if (matrix.bits > low) {
    body(field(matrix.bits - low, low));
  }
}

std::uint16_t* halves(const CodeMatrix& matrix, std::size_t row, std::size_t column) {
  return reinterpret_cast<std::uint16_t*>(matrix.word(row, column));
}

void set_field(std::uint16_t& half, const Field& field, unsigned code) {
  half = static_cast<std::uint16_t>((half & ~(field.mask << field.shift)) |
                                    (code >> field.from & field.mask) << field.shift);
}

float field_or(const std::uint16_t* field, std::size_t index, float absent) {
  return field == nullptr ? absent : ggml_fp16_to_fp32(field[index]);
}

}  // namespace

std::uint16_t to_finite_f16(float value) {
  return ggml_fp32_to_fp16(std::clamp(value, -65504.0F, 65504.0F));
}

unsigned CodeMatrix::code(std::size_t row, std::size_t column) const {
  unsigned whole = 0;
  for_each_field(*this, row, [&](const Field& field) {
    whole |= (halves(*this, row, column)[field.half] >> field.shift & field.mask) << field.from;
  });
  return whole;
}

float CodeMatrix::value(std::size_t row, std::size_t column) const {
  int level = static_cast<int>(code(row, column));
  if (tabled) {
    level = kIq4Levels[static_cast<std::size_t>(level)];
  } else if (row_zeros == nullptr && column_zeros == nullptr) {
    level -= 1 << (bits - 1);
  }
  return (static_cast<float>(level) * field_or(row_scales, row, 1) + field_or(row_zeros, row, 0)) *
             field_or(column_scales, column, 1) +
         field_or(column_zeros, column, 0);
}

void CodeMatrix::set_down(std::size_t first_row, std::size_t column,
                          const std::uint8_t* strip) const {
  std::byte* words = word(first_row, column);
  const auto fill_plane = [&](std::size_t width, std::size_t from) {
    const std::uint8_t* pair = strip;
    const std::uint32_t mask = 0x10001U * ((1U << width) - 1);
    for (std::size_t line = from; line < from + width; ++line) {
      std::uint32_t packed = 0;
      for (std::size_t shift = 0; shift < 16; shift += width, pair += 2) {
        packed |= (static_cast<std::uint32_t>(pair[0] | pair[1] << 16) >> from & mask) << shift;
      }
      *reinterpret_cast<std::uint32_t*>(words + line * kLineBytes) = packed;
    }
  };
  fill_plane(low_bits(), 0);
  fill_plane(bits - low_bits(), low_bits());
}

void CodeMatrix::set_across(std::size_t row, std::size_t first_column,
                            const std::uint8_t* run) const {
  for_each_field(*this, row, [&](const Field& field) {
    for (std::size_t first = 0; first < 32; first += kPanelColumns) {
      std::uint16_t* line = halves(*this, row, first_column + first) + field.half;
      for (std::size_t column = 0; column < kPanelColumns; ++column) {
        set_field(line[2 * column], field, run[first + column]);
      }
    }
  });
}

}  // namespace cairn
