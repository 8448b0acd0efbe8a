#include "cpu/packed_weights.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"

namespace cairn {
namespace {

// How much of the file is resident at once while it is repacked.
constexpr std::size_t kBatchBytes = 16 * kMiB;

std::size_t packed_expert_bytes(const Tensor& tensor, const MatmulKernel& kernel) {
  return round_up(kernel.packed_bytes(tensor.shape[1], tensor.columns()), kMatrixAlignment);
}

std::size_t packed_bytes(const Tensor& tensor, const MatmulKernel& kernel) {
  return kernel.pack == nullptr ? round_up(tensor.bytes.size(), kMatrixAlignment)
                                : tensor.shape[2] * packed_expert_bytes(tensor, kernel);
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
      matrix.write_tile(tensor.row_range(first_row(index), matrix.tile_rows(tile)).data(), tile,
                        packed + matrix.offset(tile, index / matrix.tiles()));
    });
    if (tensor.file != nullptr) {
      tensor.file->release(tensor.row_range(first_row(first), first_row(end) - first_row(first)));
    }
  }
}

}  // namespace

Matrix Matrix::without_data(const Tensor& tensor, const Kernels& kernels) {
  const MatmulKernel& kernel = kernels.matmul(tensor.type);
  if (kernel.pack == nullptr) {
    return {&tensor, &kernel, nullptr, kTileRows * tensor.row_bytes(),
            tensor.shape[1] * tensor.row_bytes()};
  }
  return {&tensor, &kernel, nullptr, kernel.packed_bytes(kTileRows, tensor.columns()),
          packed_expert_bytes(tensor, kernel)};
}

void Matrix::write_tile(const std::byte* rows, std::size_t tile, std::byte* destination) const {
  const std::size_t count = tile_rows(tile);
  if (kernel->pack == nullptr) {
    std::copy_n(rows, count * tensor->row_bytes(), destination);
    return;
  }
  std::fill_n(destination, kernel->packed_bytes(count, tensor->columns()), std::byte{0});
  kernel->pack(rows, count, tensor->columns(), destination);
}

std::size_t PackedWeights::resident_bytes(std::span<const Tensor* const> tensors,
                                          const Kernels& kernels) {
  std::size_t total = 0;
  for (const Tensor* tensor : tensors) {
    total += packed_bytes(*tensor, kernels.matmul(tensor->type));
  }
  return total;
}

PackedWeights::PackedWeights(std::span<const Tensor* const> tensors, const Kernels& kernels,
                             ThreadPool& threads, std::size_t memory_bytes) {
  const bool copies_all = resident_bytes(tensors, kernels) <= memory_bytes;
  std::vector<const Tensor*> copied;
  for (const Tensor* tensor : tensors) {
    Matrix& matrix = matrices_[tensor] = Matrix::without_data(*tensor, kernels);
    matrix.data = tensor->bytes.data();
    if (copies_all || matrix.kernel->pack != nullptr) {
      copied.push_back(tensor);
    }
  }
  packed_ = Buffer(resident_bytes(copied, kernels));
  std::byte* next = packed_.data();
  for (const Tensor* tensor : copied) {
    Matrix& matrix = matrices_[tensor];
    matrix.data = next;
    pack(matrix, next, threads);
    next += packed_bytes(*tensor, *matrix.kernel);
  }
}

}  // namespace cairn
