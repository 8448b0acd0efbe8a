#include "gpu/code_format.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace cairn::gpu {
namespace {

constexpr std::size_t kBlock = CodeMatrix::kStripRows;
constexpr std::size_t kBitBlock = 128;  // Of Q1_0.

using Strip = std::array<std::uint8_t, kBlock>;
using Plane = CodeFormat::Plane;

// The narrowest of ggml's types with 32 codes to a block that holds these codes.
ggml_type block_type(const CacheTypeInfo& info, bool with_minimum) {
  if (info.type == CacheType::kIq4Nl) {
    return GGML_TYPE_IQ4_NL;
  }
  if (info.bits <= 4) {
    return with_minimum ? GGML_TYPE_Q4_1 : GGML_TYPE_Q4_0;
  }
  if (info.bits == 5) {
    return with_minimum ? GGML_TYPE_Q5_1 : GGML_TYPE_Q5_0;
  }
  return GGML_TYPE_Q8_0;
}

std::vector<Plane> code_planes(const CacheTypeInfo& info, std::size_t rows) {
  if (rows % kBitBlock == 0 && info.bits == 6) {
    return {{GGML_TYPE_Q5_0, 0, 5}, {GGML_TYPE_Q1_0, 5, 1}};
  }
  if (rows % kBitBlock != 0 || info.bits >= 4) {
    return {{block_type(info, false), 0, info.bits}};
  }
  std::vector<Plane> planes;
  planes.reserve(info.bits);
  for (std::size_t bit = 0; bit < info.bits; ++bit) {
    planes.push_back({GGML_TYPE_Q1_0, bit, 1});
  }
  return planes;
}

// The inverse of CodeMatrix::set_down.
Strip read_strip(const CodeMatrix& matrix, std::size_t first_row, std::size_t column) {
  std::array<std::uint32_t, kBlock / 4> quads = {};
  const auto read_plane = [&](std::size_t width, std::size_t from) {
    const std::uint32_t mask = 0x01010101U * ((1U << width) - 1);
    auto* quad = quads.begin();
    for (std::size_t line = from; line < from + width; ++line) {
      std::uint32_t packed = 0;
      std::memcpy(&packed, matrix.word(first_row, column) + line * CodeMatrix::kLineBytes, 4);
      for (std::size_t shift = 0; shift < 8; shift += width) {
        *quad++ |= (packed >> shift & mask) << from;
      }
    }
  };
  read_plane(matrix.low_bits(), 0);
  read_plane(matrix.bits - matrix.low_bits(), matrix.low_bits());
  return std::bit_cast<Strip>(quads);
}

template <class T>
void put(std::byte*& to, const T& value) {
  std::memcpy(to, &value, sizeof(value));
  to += sizeof(value);
}

// Appends a strip's share of a plane. `scale` and `minimum` are F16.
void put_strip(std::byte*& to, const Plane& plane, Strip codes, std::size_t first_row,
               std::uint16_t scale, std::uint16_t minimum) {
  const bool has_minimum = plane.type == GGML_TYPE_Q4_1 || plane.type == GGML_TYPE_Q5_1;
  const bool has_fifth = plane.type == GGML_TYPE_Q5_0 || plane.type == GGML_TYPE_Q5_1;
  // Codes that are narrower than their type sit in the middle of its range.
  const int stored_zero = plane.type == GGML_TYPE_Q8_0 ? 0 : (has_fifth ? 16 : 8);
  const int offset =
      has_minimum || plane.type == GGML_TYPE_Q1_0 ? 0 : stored_zero - (1 << (plane.bits - 1));
  for (std::uint8_t& code : codes) {
    code = static_cast<std::uint8_t>((code >> plane.shift & ((1 << plane.bits) - 1)) + offset);
  }
  const auto gather_bit = [&](int bit) {
    std::uint32_t bits = 0;
    for (std::size_t index = 0; index < kBlock; ++index) {
      bits |= (std::uint32_t{codes[index]} >> bit & 1U) << index;
    }
    return bits;
  };

  if (plane.type != GGML_TYPE_Q1_0 || first_row % kBitBlock == 0) {
    put(to, scale);
  }
  if (has_minimum) {
    put(to, minimum);
  }
  if (plane.type == GGML_TYPE_Q1_0) {
    put(to, gather_bit(0));
  } else if (plane.type == GGML_TYPE_Q8_0) {
    put(to, codes);
  } else {
    if (has_fifth) {
      put(to, gather_bit(4));
    }
    for (std::size_t index = 0; index < kBlock / 2; ++index) {
      put(to, static_cast<std::uint8_t>((codes[index] & 15) | codes[index + kBlock / 2] << 4));
    }
  }
}

// Q1_0 holds plus or minus its scale, so a bit is twice that.
float plane_scale(const Plane& plane) {
  return static_cast<float>(1U << plane.shift) / (plane.type == GGML_TYPE_Q1_0 ? 2.0F : 1.0F);
}

void put_fields(const CodeFormat& format, const CodeMatrix& matrix, std::byte** fields) {
  // What the planes take from each code, beyond what its type does.
  float centre = matrix.row_zeros != nullptr ? 0 : -static_cast<float>(1U << (matrix.bits - 1));
  for (const Plane& plane : format.planes) {
    centre += plane_scale(plane) * static_cast<float>(1U << (plane.bits - 1));
  }
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    const float zero = matrix.row_zeros != nullptr ? ggml_fp16_to_fp32(matrix.row_zeros[row]) : 0;
    put(fields[0], matrix.row_scales[row]);
    put(fields[1], to_finite_f16(zero + centre * ggml_fp16_to_fp32(matrix.row_scales[row])));
  }
  for (std::size_t column = 0; format.has_column_scales && column < matrix.columns; ++column) {
    put(fields[2], matrix.column_scales[column]);
  }
}

void pack_with_fields(const CodeFormat& format, const Tile& tile, std::vector<std::byte*> next) {
  for (std::size_t part = 0; part < format.parts; ++part) {
    const CodeMatrix matrix = tile.part(part);
    for (std::size_t index = 0; index < format.planes.size(); ++index) {
      const Plane& plane = format.planes[index];
      const std::uint16_t scale = ggml_fp32_to_fp16(plane_scale(plane));
      for (std::size_t column = 0; column < matrix.columns; ++column) {
        for (std::size_t row = 0; row < matrix.rows; row += kBlock) {
          put_strip(next[index], plane, read_strip(matrix, row, column), row, scale, 0);
        }
      }
    }
    put_fields(format, matrix, &next[format.planes.size()]);
  }
}

void pack_block_keys(const Plane& plane, const Tile& tile, std::byte* to) {
  const std::size_t row_bytes =
      ggml_row_size(plane.type, static_cast<std::int64_t>(tile.head_size));
  for (std::size_t part = 0; part < tile.parts(); ++part) {
    const CodeMatrix matrix = tile.part(part);
    for (std::size_t token = 0; token < kPageTokens; ++token) {
      std::byte* block = to + token * row_bytes + part * ggml_type_size(plane.type);
      put_strip(block, plane, read_strip(matrix, 0, token), 0, matrix.column_scales[token],
                matrix.column_zeros != nullptr ? matrix.column_zeros[token] : 0);
    }
  }
}

}  // namespace

CodeFormat::CodeFormat(CacheType type, Side side, std::size_t head_size) {
  const CacheTypeInfo& info = describe(type);
  const bool keys = side == Side::kKeys;
  has_column_scales = info.family == CacheFamily::kKvarn;
  has_row_fields = has_column_scales || (info.family == CacheFamily::kBlock && !keys);
  parts = has_row_fields ? Tile{type, side, head_size}.parts() : 1;
  rows = keys ? head_size / parts : kPageTokens;
  columns = keys ? kPageTokens : head_size / parts;
  if (has_row_fields) {
    planes = code_planes(info, rows);
  } else {
    const bool is_float = info.family == CacheFamily::kFloat;
    planes = {{is_float ? GGML_TYPE_F16 : block_type(info, info.has_minimum), 0, info.bits}};
  }
}

std::vector<CodeFormat::Array> CodeFormat::arrays() const {
  std::vector<Array> all;
  all.reserve(planes.size() + 3);
  for (const Plane& plane : planes) {
    all.push_back({plane.type, rows, columns});
  }
  if (has_row_fields) {
    all.insert(all.end(), 2, {GGML_TYPE_F16, rows, 1});
  }
  if (has_column_scales) {
    all.push_back({GGML_TYPE_F16, columns, 1});
  }
  return all;
}

void CodeFormat::pack(const Tile& tile, std::span<std::byte* const> arrays) const {
  std::byte* to = arrays.front();
  if (has_row_fields) {
    pack_with_fields(*this, tile, {arrays.begin(), arrays.end()});
  } else if (tile.side == Side::kValues) {
    for (std::size_t channel = 0; channel < columns; ++channel) {
      for (std::size_t token = 0; token < rows; ++token) {
        put(to, to_finite_f16(tile.decode(token, channel)));
      }
    }
  } else if (tile.is_float() || tile.type == CacheType::kQ61) {
    // ggml has no type with six bits and a minimum, so those keys are rounded again to eight.
    const ggml_type type = planes.front().type;
    for (std::size_t token = 0; token < columns; ++token) {
      pack_row(tile, token, type,
               to + token * ggml_row_size(type, static_cast<std::int64_t>(rows)));
    }
  } else {
    pack_block_keys(planes.front(), tile, to);
  }
}

ggml_type ggml_twin(CacheType type) {
  const CacheTypeInfo& info = describe(type);
  const bool exists = info.bits == 4 || info.bits == 5 || info.bits == 8;
  return info.family == CacheFamily::kBlock && exists ? block_type(info, info.has_minimum)
                                                      : GGML_TYPE_COUNT;
}

void pack_row(const Tile& tile, std::size_t token, ggml_type type, std::byte* row) {
  const bool keys = tile.side == Side::kKeys;
  if (tile.type == CacheType::kF16 && type == GGML_TYPE_F16) {
    const auto* halves = reinterpret_cast<const std::uint16_t*>(tile.data);
    for (std::size_t channel = 0; channel < tile.head_size; ++channel) {
      put(row, halves[keys ? tile.float_index(channel, token) : tile.float_index(token, channel)]);
    }
    return;
  }
  std::vector<float> values(tile.head_size);
  if (tile.is_float()) {
    for (std::size_t channel = 0; channel < values.size(); ++channel) {
      values[channel] = std::clamp(tile.decode(token, channel), -kLargestF16, kLargestF16);
    }
  } else {
    const std::size_t channels = tile.part_channels();
    for (std::size_t part = 0; part < tile.parts(); ++part) {
      const CodeMatrix matrix = tile.part(part);
      for (std::size_t at = 0; at < channels; ++at) {
        values[part * channels + at] = keys ? matrix.value(at, token) : matrix.value(token, at);
      }
    }
  }
  ggml_get_type_traits(type)->from_float_ref(values.data(), row,
                                             static_cast<std::int64_t>(values.size()));
}

}  // namespace cairn::gpu
