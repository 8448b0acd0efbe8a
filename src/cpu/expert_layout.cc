#include "cpu/expert_layout.h"

#include <algorithm>
#include <variant>

namespace cairn {
namespace {

// Large enough for a disk's full rate, and small enough that one miss keeps several readers busy.
constexpr std::size_t kPieceBytes = kMiB;

void add_layouts(const Program& program, const Kernels& kernels, std::vector<ExpertLayout>& all) {
  for (const Op& any : program.ops) {
    const auto* op = std::get_if<op::Experts>(&any);
    if (op != nullptr && std::ranges::none_of(all, [&](const ExpertLayout& known) {
          return known.describes(*op);
        })) {
      all.emplace_back(*op, kernels);
    }
  }
  for (const Program& side : program.sides) {
    add_layouts(side, kernels, all);
  }
}

}  // namespace

ExpertLayout::ExpertLayout(const op::Experts& op, const Kernels& kernels)
    : experts(op.experts()), used(op.used) {
  const auto tensors = expert_tensors(op);
  for (std::size_t index = 0; index < kExpertMatrices; ++index) {
    const Tensor& tensor = *tensors[index];
    matrices[index] = Matrix::without_data(tensor, kernels);
    if (index > 0 && tensors[index] == tensors[index - 1]) {
      offsets[index] = offsets[index - 1];
      continue;
    }
    offsets[index] = bytes;
    bytes += round_up(matrices[index].expert_bytes, kMatrixAlignment);
    const std::size_t rows = tensor.shape[1];
    file_bytes += rows * tensor.row_bytes();
    const std::size_t piece_rows =
        std::max<std::size_t>(kPieceBytes / (kTileRows * tensor.row_bytes()), 1) * kTileRows;
    for (std::size_t row = 0; row < rows; row += piece_rows) {
      pieces.push_back({index, row / kTileRows, std::min(piece_rows, rows - row)});
    }
  }
  bytes = mapped_bytes(bytes);
}

std::span<const std::byte> ExpertLayout::source(const Piece& piece, std::size_t expert) const {
  const Tensor& tensor = *matrices[piece.matrix].tensor;
  return tensor.row_range(expert * tensor.shape[1] + piece.first_tile * kTileRows, piece.rows);
}

std::vector<ExpertLayout> expert_layouts(const Program& program, const Kernels& kernels) {
  std::vector<ExpertLayout> all;
  add_layouts(program, kernels, all);
  return all;
}

std::vector<const Tensor*> tensors_in(std::span<const ExpertLayout> layouts) {
  std::vector<const Tensor*> tensors;
  for (const ExpertLayout& layout : layouts) {
    for (const Matrix& matrix : layout.matrices) {
      if (tensors.empty() || tensors.back() != matrix.tensor) {
        tensors.push_back(matrix.tensor);
      }
    }
  }
  return tensors;
}

}  // namespace cairn
