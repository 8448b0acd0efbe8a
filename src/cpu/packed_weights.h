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

inline constexpr std::size_t kMatrixAlignment = 64;

// A weight matrix as its kernel reads it, in tiles of kTileRows rows. A tensor of experts is one
// such matrix after another, each of which starts a tile.
struct Matrix {
  const Tensor* tensor = nullptr;
  const MatmulKernel* kernel = nullptr;
  const std::byte* data = nullptr;
  std::size_t tile_bytes = 0;
  std::size_t expert_bytes = 0;

  static Matrix without_data(const Tensor& tensor, const Kernels& kernels);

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
  // Lays out one tile from the file's `rows`, whatever `destination` held.
  void write_tile(const std::byte* rows, std::size_t tile, std::byte* destination) const;
};

// Holds a copy of each matrix, in its kernel's layout. Each part of the file leaves resident memory
// once it is copied, so no weight is in memory twice. Immutable.
class PackedWeights {
 public:
  // Even matrices that a kernel can read as the file has them are copied, since touching the
  // mapping of a file that has shrunk kills the process. They stay there only if all the copies
  // would exceed `memory_bytes`, so that the system can page them.
  PackedWeights(std::span<const Tensor* const> tensors, const Kernels& kernels, ThreadPool& threads,
                std::size_t memory_bytes);

  static std::size_t resident_bytes(std::span<const Tensor* const> tensors, const Kernels& kernels);

  const Matrix& operator[](const Tensor* tensor) const { return matrices_.at(tensor); }

 private:
  Buffer packed_;
  std::unordered_map<const Tensor*, Matrix> matrices_;
};

}  // namespace cairn
