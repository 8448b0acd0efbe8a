#include "cpu/packed_weights.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace cairn {
namespace {

// How much of the file is resident at once while it is repacked.
constexpr std::size_t kBatchBytes = 16 * kMiB;

std::size_t packed_expert_bytes(const Tensor& tensor, const MatmulKernel& kernel) {
  return round_up(kernel.packed_bytes(tensor.shape[1], tensor.columns()), 64);
}

std::size_t packed_bytes(const Tensor& tensor, const MatmulKernel& kernel) {
  return kernel.pack == nullptr ? 0 : tensor.shape[2] * packed_expert_bytes(tensor, kernel);
}

void pack(const Matrix& matrix, std::byte* packed, ThreadPool& threads) {
  const Tensor& tensor = *matrix.tensor;
  const std::size_t tiles = tensor.shape[2] * matrix.tiles();
  const auto first_row = [&](std::size_t index) {
    return index / matrix.tiles() * tensor.shape[1] + index % matrix.tiles() * kTileRows;
  };
  const std::size_t batch =
      std::max(threads.size(), kBatchBytes / (kTileRows * tensor.row_bytes()));
  for (std::size_t first = 0; first < tiles; first += batch) {
    const std::size_t end = std::min(first + batch, tiles);
    threads.for_each(end - first, [&](std::size_t task, std::size_t) {
      const std::size_t index = first + task;
      const std::size_t tile = index % matrix.tiles();
      const std::size_t rows = matrix.tile_rows(tile);
      matrix.kernel->pack(tensor.row_range(first_row(index), rows).data(), rows, tensor.columns(),
                          packed + matrix.offset(tile, index / matrix.tiles()));
    });
    if (tensor.file != nullptr) {
      tensor.file->release(tensor.row_range(first_row(first), first_row(end) - first_row(first)));
    }
  }
}

}  // namespace

std::size_t PackedWeights::resident_bytes(std::span<const Tensor* const> tensors,
                                          const Kernels& kernels) {
  std::size_t total = 0;
  for (const Tensor* tensor : tensors) {
    const MatmulKernel& kernel = kernels.matmul(tensor->type);
    total += kernel.pack == nullptr ? tensor->bytes.size() : packed_bytes(*tensor, kernel);
  }
  return total;
}

PackedWeights::PackedWeights(std::span<const Tensor* const> tensors, const Kernels& kernels,
                             ThreadPool& threads) {
  std::size_t total = 0;
  for (const Tensor* tensor : tensors) {
    total += packed_bytes(*tensor, kernels.matmul(tensor->type));
  }
  packed_ = Buffer(total);
  std::byte* next = packed_.data();
  for (const Tensor* tensor : tensors) {
    const MatmulKernel& kernel = kernels.matmul(tensor->type);
    Matrix matrix{tensor, &kernel, tensor->bytes.data(), kTileRows * tensor->row_bytes(),
                  tensor->shape[1] * tensor->row_bytes()};
    if (kernel.pack != nullptr) {
      matrix.data = next;
      matrix.tile_bytes = kernel.packed_bytes(kTileRows, tensor->columns());
      matrix.expert_bytes = packed_expert_bytes(*tensor, kernel);
      pack(matrix, next, threads);
      next += packed_bytes(*tensor, kernel);
    }
    matrices_[tensor] = matrix;
  }
}

}  // namespace cairn
