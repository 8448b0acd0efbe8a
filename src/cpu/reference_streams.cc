#include "cpu/reference_streams.h"

#include <algorithm>

namespace cairn::reference {

void run_stream_op(const op::NormStreams& op, std::span<Row> values) {
  Row& output = values[op.output.index] = values[op.input.index];
  for (std::size_t stream = 0; stream < op.norms.size(); ++stream) {
    normalize(head_of(output, stream, op.norms[stream].weight.size()), op.norms[stream]);
  }
}

void run_stream_op(const op::SumStreams& op, std::span<Row> values) {
  const Row& input = values[op.input.index];
  Row& output = values[op.output.index];
  std::ranges::fill(output, 0);
  for (std::size_t index = 0; index < input.size(); ++index) {
    output[index % output.size()] += input[index];
  }
}

void run_stream_op(const op::SpreadStreams& op, std::span<Row> values) {
  const Row& input = values[op.input.index];
  Row& output = values[op.output.index];
  for (std::size_t index = 0; index < output.size(); ++index) {
    const double gate = op.gain * sigmoid(values[op.gates.index][index / input.size()]);
    output[index] = (op.accumulate ? output[index] : 0) + gate * input[index % input.size()];
  }
}

void run_stream_op(const op::MatchStreams& op, std::span<Row> values) {
  Row& output = values[op.output.index];
  const std::size_t width = values[op.left.index].size() / output.size();
  for (std::size_t stream = 0; stream < output.size(); ++stream) {
    const double match = dot(head_of(values[op.left.index], stream, width),
                             head_of(values[op.right.index], stream, width)) /
                         std::sqrt(static_cast<double>(width));
    const double root = std::sqrt(std::max<double>(std::abs(match), op::MatchStreams::kLeast));
    output[stream] = match == 0 ? 0 : std::copysign(root, match);
  }
}

}  // namespace cairn::reference
