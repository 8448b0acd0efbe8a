#pragma once

#include <ggml.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace cairn {

// A view of one tensor in a mapped file, valid while its ModelFile lives. The reader has checked
// that the type can be decoded, that no extent is zero and that `bytes` matches the shape.
struct Tensor {
  std::string name;
  ggml_type type = GGML_TYPE_F32;
  std::array<std::size_t, 4> shape = {1, 1, 1, 1};  // Innermost first, as in GGUF.
  std::span<const std::byte> bytes;
  const MappedFile* file = nullptr;  // Null when the bytes are not mapped.

  std::size_t columns() const { return shape[0]; }
  std::size_t rows() const { return shape[1] * shape[2] * shape[3]; }
  std::size_t row_bytes() const { return bytes.size() / rows(); }
  std::span<const std::byte> row_range(std::size_t first, std::size_t count) const {
    return bytes.subspan(first * row_bytes(), count * row_bytes());
  }
};

// Decodes `values.size()` values, a whole number of blocks of `type`.
void decode_values(ggml_type type, const std::byte* encoded, std::span<float> values);

// The whole tensor as floats.
std::vector<float> decode_tensor(const Tensor& tensor);

}  // namespace cairn
