#include "cpu/kernels/block_formats.h"

#include <algorithm>
#include <cstring>

#include "weights/tensor.h"

namespace cairn {
namespace {

using Byte = std::uint8_t;

std::uint16_t read_u16(const Byte* source) {
  return static_cast<std::uint16_t>(source[0] | source[1] << 8);
}

// Formats stack several runs of kRun codes in the same bytes, the first run in the lowest bits.
// This puts kCount such fields of kBits into `codes` at bit kShift, keeping the bits below.
template <int kBits, std::size_t kRun, std::size_t kCount, int kShift = 0>
void read_fields(const Byte* __restrict source, Byte* __restrict codes) {
  constexpr std::size_t kStacked = 8 / kBits;
  for (std::size_t run = 0; run < kCount / kRun; ++run) {
    const Byte* bytes = source + run / kStacked * kRun;
    const std::size_t shift = run % kStacked * kBits;
    for (std::size_t index = 0; index < kRun; ++index) {
      const int field = (bytes[index] >> shift) & ((1 << kBits) - 1);
      Byte& code = codes[run * kRun + index];
      code = static_cast<Byte>(kShift == 0 ? field : code | field << kShift);
    }
  }
}

// Q4_K and Q5_K: eight 6-bit scales and minimums in 12 bytes.
void read_k_header(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  block.minimum = read_u16(source + 2);
  const Byte* packed = source + 4;
  for (std::size_t group = 0; group < 4; ++group) {
    const int scale = packed[group];
    const int minimum = packed[4 + group];
    const int later = packed[8 + group];
    block.factors[group] = static_cast<Byte>(scale & 63);
    block.factors[4 + group] = static_cast<Byte>((later & 15) | (scale >> 6) << 4);
    block.factors[8 + group] = static_cast<Byte>(minimum & 63);
    block.factors[12 + group] = static_cast<Byte>(later >> 4 | (minimum >> 6) << 4);
  }
}

// ggml does not export the grid, but decoding a block of scale 1 reveals its entries.
std::array<std::int32_t, 512> decode_iq3_s_grid() {
  std::array<std::int32_t, 512> grid = {};
  for (std::size_t index = 0; index < grid.size(); ++index) {
    std::array<std::uint16_t, 55> block = {ggml_fp32_to_fp16(1)};
    block[1] = static_cast<std::uint16_t>(index & 255);
    block[33] = static_cast<std::uint16_t>(index >> 8);
    std::array<float, 256> values = {};
    decode_values(GGML_TYPE_IQ3_S, reinterpret_cast<const std::byte*>(block.data()), values);
    for (std::size_t column = 0; column < 4; ++column) {
      grid[index] |= (static_cast<int>(values[column]) + 15) / 2 << (8 * column);
    }
  }
  return grid;
}

}  // namespace

void read_q4_0(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  read_fields<4, 16, 32>(source + 2, block.codes);
}

void read_q4_1(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  block.minimum = read_u16(source + 2);
  read_fields<4, 16, 32>(source + 4, block.codes);
}

void read_q5_0(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  read_fields<4, 16, 32>(source + 6, block.codes);
  read_fields<1, 1, 32, 4>(source + 2, block.codes);
}

void read_q5_1(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  block.minimum = read_u16(source + 2);
  read_fields<4, 16, 32>(source + 8, block.codes);
  read_fields<1, 1, 32, 4>(source + 4, block.codes);
}

void read_q8_0(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  std::memcpy(block.codes, source + 2, 32);
}

void read_mxfp4(const Byte* source, PlainBlock& block) {
  block.scale = source[0];
  read_fields<4, 16, 32>(source + 1, block.codes);
}

void read_q2_k(const Byte* source, PlainBlock& block) {
  read_fields<4, 16, 32>(source, block.factors);
  read_fields<2, 32, 256>(source + 16, block.codes);
  block.scale = read_u16(source + 80);
  block.minimum = read_u16(source + 82);
}

void read_q3_k(const Byte* source, PlainBlock& block) {
  read_fields<2, 32, 256>(source + 32, block.codes);
  read_fields<1, 32, 256, 2>(source, block.codes);
  read_fields<4, 8, 16>(source + 96, block.factors);
  read_fields<2, 4, 16, 4>(source + 104, block.factors);
  block.scale = read_u16(source + 108);
}

void read_q4_k(const Byte* source, PlainBlock& block) {
  read_k_header(source, block);
  read_fields<4, 32, 256>(source + 16, block.codes);
}

void read_q5_k(const Byte* source, PlainBlock& block) {
  read_k_header(source, block);
  read_fields<4, 32, 256>(source + 48, block.codes);
  read_fields<1, 32, 256, 4>(source + 16, block.codes);
}

void read_q6_k(const Byte* source, PlainBlock& block) {
  read_fields<4, 64, 256>(source, block.codes);
  read_fields<2, 32, 256, 4>(source + 128, block.codes);
  std::memcpy(block.factors, source + 192, 16);
  block.scale = read_u16(source + 208);
}

void read_iq4_xs(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  read_fields<4, 1, 8>(source + 4, block.factors);
  read_fields<2, 1, 8, 4>(source + 2, block.factors);
  for (std::size_t group = 0; group < 8; ++group) {
    block.factors[group] = static_cast<Byte>(block.factors[group] - 32);
  }
  read_fields<4, 16, 256>(source + 8, block.codes);
}

void read_iq3_s(const Byte* source, PlainBlock& block) {
  block.scale = read_u16(source);
  read_fields<4, 1, 8>(source + 106, block.factors);
  for (std::size_t group = 0; group < 8; ++group) {
    block.factors[group] = static_cast<Byte>(2 * block.factors[group] + 1);
    Byte* codes = block.codes + 32 * group;
    std::copy_n(source + 2 + 8 * group, 8, codes);
    codes[8] = source[66 + group];
    std::copy_n(source + 74 + 4 * group, 4, codes + 12);
  }
}

const std::array<std::int32_t, 512>& iq3_s_grid() {
  static const std::array<std::int32_t, 512> grid = decode_iq3_s_grid();
  return grid;
}

}  // namespace cairn
