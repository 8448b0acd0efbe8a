#include "cpu/stream_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cairn {

void run_stream_op(const op::NormStreams& op, Workspace& space) {
  space.for_each_row([&](std::size_t row, std::size_t) {
    std::size_t first = 0;
    for (const Norm& norm : op.norms) {
      space.kernels.rows.normalize(space.row(op.input, row) + first, norm,
                                   space.row(op.output, row) + first);
      first += norm.weight.size();
    }
  });
}

void run_stream_op(const op::SumStreams& op, Workspace& space) {
  const std::size_t width = space.width(op.output);
  space.for_each_row([&](std::size_t row, std::size_t) {
    const float* input = space.row(op.input, row);
    float* output = space.row(op.output, row);
    std::copy_n(input, width, output);
    for (std::size_t first = width; first < space.width(op.input); first += width) {
      space.kernels.rows.add(output, input + first, width, output);
    }
  });
}

void run_stream_op(const op::SpreadStreams& op, Workspace& space) {
  const std::size_t width = space.width(op.input);
  const RowKernels& kernels = space.kernels.rows;
  const auto spread = op.accumulate ? kernels.add_scaled : kernels.scale;
  space.for_each_row([&](std::size_t row, std::size_t) {
    for (std::size_t stream = 0; stream < space.width(op.gates); ++stream) {
      float factor = 0;
      kernels.gate_by_sigmoid(&op.gain, space.row(op.gates, row) + stream, 1, &factor);
      spread(space.row(op.input, row), factor, width, space.row(op.output, row) + stream * width);
    }
  });
}

void run_stream_op(const op::MatchStreams& op, Workspace& space) {
  const std::size_t streams = space.width(op.output);
  const std::size_t width = space.width(op.left) / streams;
  space.for_each_row([&](std::size_t row, std::size_t) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      const float* left = space.row(op.left, row) + stream * width;
      const float* right = space.row(op.right, row) + stream * width;
      const float match = std::inner_product(left, left + width, right, 0.0F) /
                          std::sqrt(static_cast<float>(width));
      const float root = std::sqrt(std::max(std::abs(match), op::MatchStreams::kLeast));
      space.row(op.output, row)[stream] = match == 0 ? 0 : std::copysign(root, match);
    }
  });
}

}  // namespace cairn
