#include "kv/code_matrix.h"

#include <ggml.h>

#include <algorithm>
#include <cstring>

namespace cairn {
namespace {

// Where one plane keeps a row's bits.
struct Field {
  std::size_t offset;  // From the first word of the column's strip.
  std::size_t shift;
  unsigned mask;
  std::size_t from;  // The code's bit that the plane starts at.
};

template <class Body>
void for_each_field(const CodeMatrix& matrix, std::size_t row, const Body& body) {
  const std::size_t low = matrix.low_bits();
  const auto field = [&](std::size_t width, std::size_t from) {
    const std::size_t bit = row % CodeMatrix::kStripRows / 4 * width;
    return Field{(from + bit / 8) * CodeMatrix::kLineBytes + row % 4, bit % 8, (1U << width) - 1,
                 from};
  };
  body(field(low, 0));
  if (matrix.bits > low) {
    body(field(matrix.bits - low, low));
  }
}

float field_or(const std::uint16_t* field, std::size_t index, float absent) {
  return field == nullptr ? absent : ggml_fp16_to_fp32(field[index]);
}

}  // namespace

std::uint16_t to_finite_f16(float value) {
  return ggml_fp32_to_fp16(std::clamp(value, -kLargestF16, kLargestF16));
}

unsigned CodeMatrix::code(std::size_t row, std::size_t column) const {
  unsigned whole = 0;
  for_each_field(*this, row, [&](const Field& field) {
    const auto byte = std::to_integer<unsigned>(word(row, column)[field.offset]);
    whole |= (byte >> field.shift & field.mask) << field.from;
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
    const std::uint8_t* next = strip;
    const std::uint32_t mask = 0x01010101U * ((1U << width) - 1);
    for (std::size_t line = from; line < from + width; ++line) {
      std::uint32_t packed = 0;
      for (std::size_t shift = 0; shift < 8; shift += width, next += 4) {
        std::uint32_t quad = 0;
        std::memcpy(&quad, next, sizeof(quad));
        packed |= (quad >> from & mask) << shift;
      }
      std::memcpy(words + line * kLineBytes, &packed, sizeof(packed));
    }
  };
  fill_plane(low_bits(), 0);
  fill_plane(bits - low_bits(), low_bits());
}

void CodeMatrix::set_across(std::size_t row, std::size_t first_column,
                            const std::uint8_t* run) const {
  for_each_field(*this, row, [&](const Field& field) {
    // Whole words, in a loop that the compiler vectorises.
    const auto shift = static_cast<unsigned>(field.offset % 4 * 8 + field.shift);
    const auto from = static_cast<unsigned>(field.from);
    for (std::size_t first = 0; first < 32; first += kPanelColumns) {
      std::byte* line = word(row, first_column + first) + field.offset / 4 * 4;
      std::array<std::uint32_t, kPanelColumns> words;
      std::memcpy(words.data(), line, kLineBytes);
      for (std::size_t column = 0; column < kPanelColumns; ++column) {
        const std::uint32_t bits_of_code = std::uint32_t{run[first + column]} >> from & field.mask;
        words[column] = (words[column] & ~(field.mask << shift)) | bits_of_code << shift;
      }
      std::memcpy(line, words.data(), kLineBytes);
    }
  });
}

}  // namespace cairn
