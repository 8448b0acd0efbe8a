#pragma once

#include <ggml.h>

#include <array>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "weights/metadata.h"

namespace cairn {

// A tensor that is yet to be written.
struct TensorPlan {
  std::string name;
  ggml_type type = GGML_TYPE_F32;
  std::array<std::size_t, 4> shape = {1, 1, 1, 1};  // Innermost first, as in GGUF.

  std::size_t columns() const { return shape[0]; }
  std::size_t rows() const { return shape[1] * shape[2] * shape[3]; }
  std::size_t row_bytes() const;
};

// Streams a GGUF file of version 3, which appears at its path only when complete. Throws kIo.
class GgufWriter {
 public:
  GgufWriter(const std::filesystem::path& path, const Metadata& metadata,
             std::span<const TensorPlan> tensors);

  // Appends to the first unfinished tensor. One call never spans two tensors.
  void append(std::span<const std::byte> bytes);
  // Call once every tensor is finished.
  void commit();

 private:
  void pad(std::size_t written);

  AtomicFile file_;
  std::size_t alignment_;
  std::vector<std::size_t> sizes_;
  std::size_t current_ = 0;
  std::size_t written_ = 0;  // Of the current tensor.
};

}  // namespace cairn
