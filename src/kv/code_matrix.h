#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace cairn {

inline constexpr std::array<int, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                   1,    13,   25,  38,  53,  69,  89,  113};

inline constexpr float kLargestF16 = 65504;

// Saturates, since an infinite field times a weight of 0 would reach queries that cannot see it.
std::uint16_t to_finite_f16(float value);

// A view of quantised values, in the one form that every quantised cache type takes:
//
//   value = (level * row_scale + row_zero) * column_scale + column_zero
//
// The fields are F16, and those that a type lacks are null. A level is the code itself in a type
// with zeros, and else the code less half its range, or its entry in kIq4Levels.
//
// Attention sums over rows, so codes are laid out with columns along a vector. A panel is 16
// columns, and is a run of strips of 32 rows. A strip is `bits` lines of 16 words, one a column; a
// word's four bytes belong to four consecutive rows, a quad. The first lines are a plane of the
// codes' low 2, 4 or 8 bits and the others a plane of the rest, each filled quad by quad from bit
// 0.
struct CodeMatrix {
  static constexpr std::size_t kPanelColumns = 16;
  static constexpr std::size_t kStripRows = 32;
  static constexpr std::size_t kLineBytes = 64;

  std::size_t bits = 0;
  bool tabled = false;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::uint16_t* row_scales = nullptr;
  std::uint16_t* row_zeros = nullptr;
  std::uint16_t* column_scales = nullptr;
  std::uint16_t* column_zeros = nullptr;
  std::byte* codes = nullptr;

  std::size_t low_bits() const { return std::bit_floor(bits); }
  std::size_t strip_bytes() const { return bits * kLineBytes; }
  std::size_t panel_bytes() const { return rows / kStripRows * strip_bytes(); }
  // The word of `column` in the first line of the strip that holds `row`.
  std::byte* word(std::size_t row, std::size_t column) const {
    return codes + column / kPanelColumns * panel_bytes() + row / kStripRows * strip_bytes() +
           column % kPanelColumns * 4;
  }

  unsigned code(std::size_t row, std::size_t column) const;
  float value(std::size_t row, std::size_t column) const;

  // Each sets 32 codes, which start at a multiple of 32.
  void set_down(std::size_t first_row, std::size_t column, const std::uint8_t* strip) const;
  void set_across(std::size_t row, std::size_t first_column, const std::uint8_t* run) const;
};

}  // namespace cairn
