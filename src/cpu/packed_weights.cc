#include "cpu/packed_weights.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace cairn {
namespace {

// How much of the file is resident at once while it is repacked.
constexpr std::size_t kBatchBytes = 16 * kMiB;

std::size_t packed_bytes(const Tensor& tensor, const MatmulKernel& kernel) {
  return kernel.pack == nullptr
             ? 0
             : round_up(kernel.packed_bytes(tensor.rows(), tensor.columns()), 64);
}

void pack(const Matrix& matrix, std::byte* packed, ThreadPool& threads) {
  const Tensor& tensor = *matrix.tensor;
  const std::size_t batch_rows =
      kTileRows * std::max(threads.size(), kBatchBytes / (kTileRows * tensor.row_bytes()));
  for (std::size_t first = 0; first < tensor.rows(); first += batch_rows) {
    const std::size_t end = std::min(first + batch_rows, tensor.rows());
    threads.for_each(divide_up(end - first, kTileRows), [&](std::size_t tile, std::size_t) {
      const std::size_t row = first + tile * kTileRows;
      const std::size_t rows = std::min(kTileRows, end - row);
      matrix.kernel->pack(tensor.row_range(row, rows).data(), rows, tensor.columns(),
                          packed + row / kTileRows * matrix.tile_bytes);
    });
    if (tensor.file != nullptr) {
      tensor.file->release(tensor.row_range(first, end - first));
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
    Matrix matrix{tensor, &kernel, tensor->bytes.data(), kTileRows * tensor->row_bytes()};
    if (kernel.pack != nullptr) {
      matrix.data = next;
      matrix.tile_bytes = kernel.packed_bytes(kTileRows, tensor->columns());
      pack(matrix, next, threads);
      next += packed_bytes(*tensor, kernel);
    }
    matrices_[tensor] = matrix;
  }
}

}  // namespace cairn
