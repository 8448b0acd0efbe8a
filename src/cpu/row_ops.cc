#include "cpu/row_ops.h"

#include <algorithm>

namespace cairn {

void run_row_op(const op::RmsNorm& op, Workspace& space) {
  space.for_each_row([&](std::size_t row, std::size_t) {
    for (std::size_t first = 0; first < space.width(op.input); first += op.norm.weight.size()) {
      space.kernels.rows.normalize(space.row(op.input, row) + first, op.norm,
                                   space.row(op.output, row) + first);
    }
  });
}

void run_row_op(const op::Add& op, Workspace& space) {
  const std::size_t width = space.width(op.output);
  space.for_each_row([&](std::size_t row, std::size_t) {
    float* output = space.row(op.output, row);
    space.kernels.rows.add(output, space.row(op.input, row), width, output);
    if (op.scale != 1) {
      space.kernels.rows.scale(output, op.scale, width, output);
    }
  });
}

void run_row_op(const op::Copy& op, Workspace& space) {
  space.for_each_row([&](std::size_t row, std::size_t) {
    std::copy_n(space.row(op.input, row) + op.from, op.count, space.row(op.output, row) + op.to);
  });
}

void run_row_op(const op::Gate& op, Workspace& space) {
  const std::size_t width = space.width(op.output);
  const RowKernels::Gate gate_by = space.kernels.rows.gate_by(op.activation);
  space.for_each_row([&](std::size_t row, std::size_t) {
    float* output = space.row(op.output, row);
    if (space.width(op.gate) == width) {
      gate_by(output, space.row(op.gate, row), width, output);
    } else {
      float factor = 1;
      gate_by(&factor, space.row(op.gate, row), 1, &factor);
      space.kernels.rows.scale(output, factor, width, output);
    }
  });
}

void run_row_op(const op::SoftCap& op, Workspace& space, std::span<const Token> wanted) {
  // One row of logits is long enough to share among threads.
  constexpr std::size_t kPiece = 4096;
  const std::size_t width = space.width(op.value);
  space.threads.for_each(divide_up(width, kPiece), [&](std::size_t piece, std::size_t) {
    const auto is_in_piece = [&](Token channel) {
      return static_cast<std::size_t>(channel) / kPiece == piece;
    };
    if (!wanted.empty() && std::ranges::none_of(wanted, is_in_piece)) {
      return;
    }
    const std::size_t first = piece * kPiece;
    for (std::size_t row = 0; row < space.rows; ++row) {
      space.kernels.rows.soft_cap(space.row(op.value, row) + first, op.limit,
                                  std::min(kPiece, width - first));
    }
  });
}

}  // namespace cairn
