#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <unordered_map>

#include "base/buffer.h"
#include "base/thread_pool.h"
#include "cpu/kernels/kernels.h"
#include "weights/tensor.h"

namespace cairn {

// A weight matrix as its kernel reads it, in tiles of kTileRows rows. A tensor of experts is one
// such matrix after another, each of which starts a tile.
struct Matrix {
  const Tensor* tensor = nullptr;
  const MatmulKernel* kernel = nullptr;
  const std::byte* data = nullptr;
  std::size_t tile_bytes = 0;
  std::size_t expert_bytes = 0;

  std::size_t tiles() const { return divide_up(tensor->shape[1], kTileRows); }
  std::size_t tile_rows(std::size_t tile) const {
    return std::min(kTileRows, tensor->shape[1] - tile * kTileRows);
  }
  std::size_t offset(std::size_t tile, std::size_t expert) const {
    return expert * expert_bytes + tile * tile_bytes;
  }
  const std::byte* tile_data(std::size_t tile, std::size_t expert = 0) const {
    return data + offset(tile, expert);
  }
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
