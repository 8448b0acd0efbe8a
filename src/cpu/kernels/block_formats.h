#pragma once

#include <ggml.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace cairn {

// One block of any quantised type, with its bit fields pulled apart. With value(code) as each type
// defines it, a weight is
//
//   in a block of 32:   scale * value(code) + minimum
//   in a block of 256:  scale * group_scale * value(code) - minimum * group_minimum
struct PlainBlock {
  std::uint8_t codes[256];
  std::uint8_t factors[32];  // The groups' scales, then their minimums if the type has any.
  std::uint16_t scale;       // F16 bits; in MXFP4, an exponent.
  std::uint16_t minimum;     // F16 bits.
};

// Each fills what its type has, from one block in the file's layout.
void read_q4_0(const std::uint8_t* source, PlainBlock& block);  // Also IQ4_NL.
void read_q4_1(const std::uint8_t* source, PlainBlock& block);
void read_q5_0(const std::uint8_t* source, PlainBlock& block);
void read_q5_1(const std::uint8_t* source, PlainBlock& block);
void read_q8_0(const std::uint8_t* source, PlainBlock& block);
void read_mxfp4(const std::uint8_t* source, PlainBlock& block);
void read_q2_k(const std::uint8_t* source, PlainBlock& block);
void read_q3_k(const std::uint8_t* source, PlainBlock& block);  // Group scales are 32 too high.
void read_q4_k(const std::uint8_t* source, PlainBlock& block);
void read_q5_k(const std::uint8_t* source, PlainBlock& block);
void read_q6_k(const std::uint8_t* source, PlainBlock& block);
void read_iq4_xs(const std::uint8_t* source, PlainBlock& block);

// IQ3_S codes four magnitudes as one 9-bit index into a grid. Of each 32 `codes`, the first 8 are
// the indices' low bytes, the ninth holds their top bits, and 4 from the thirteenth on the signs.
void read_iq3_s(const std::uint8_t* source, PlainBlock& block);

// Each entry holds four bytes, (magnitude + 15) / 2.
const std::array<std::int32_t, 512>& iq3_s_grid();

}  // namespace cairn
