#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>

#include "base/buffer.h"
#include "base/thread_pool.h"
#include "cpu/kernels/kernels.h"
#include "weights/tensor.h"

namespace cairn {

// A weight matrix as its kernel reads it, in tiles of kTileRows rows.
struct Matrix {
  const Tensor* tensor = nullptr;
  const MatmulKernel* kernel = nullptr;
  const std::byte* data = nullptr;
  std::size_t tile_bytes = 0;

  std::size_t tiles() const { return divide_up(tensor->rows(), kTileRows); }
};

// Holds the matrices that kernels want in a layout of their own. Each part of the file leaves
// resident memory as soon as it is repacked, so no weight is in memory twice. Immutable.
class PackedWeights {
 public:
  PackedWeights(std::span<const Tensor* const> tensors, const Kernels& kernels,
                ThreadPool& threads);

  // The packed copies, and the matrices that are read in place.
  static std::size_t resident_bytes(std::span<const Tensor* const> tensors, const Kernels& kernels);

  const Matrix& operator[](const Tensor* tensor) const { return matrices_.at(tensor); }

 private:
  Buffer packed_;
  std::unordered_map<const Tensor*, Matrix> matrices_;
};

}  // namespace cairn
