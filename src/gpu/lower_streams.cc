// The ops of a residual that is several streams.

#include <cmath>
#include <limits>

#include "gpu/lowering.h"

namespace cairn::gpu {
namespace {

// As [row][stream][channel].
Node by_stream(const Lowering& low, Value value, std::size_t streams) {
  const std::size_t width = low.program.widths[value.index] / streams;
  return low.graph.reshape(low.get(value), {width, streams, low.rows()});
}

}  // namespace

void lower_streams(const op::NormStreams& op, Lowering& low) {
  Node weights = nullptr;
  for (const Norm& norm : op.norms) {
    weights = low.graph.join(weights, low.device.vector(norm.weight), 1);
  }
  Node normed = ggml_rms_norm(low.context(), by_stream(low, op.input, op.norms.size()),
                              op.norms.front().epsilon);
  low.set(op.output, ggml_mul(low.context(), normed, weights));
}

void lower_streams(const op::SumStreams& op, Lowering& low) {
  const std::size_t streams =
      low.program.widths[op.input.index] / low.program.widths[op.output.index];
  low.set(op.output, low.graph.sum_slices(by_stream(low, op.input, streams), 1));
}

void lower_streams(const op::SpreadStreams& op, Lowering& low) {
  ggml_context* context = low.context();
  const std::size_t streams = low.program.widths[op.gates.index];
  Node gates =
      ggml_scale(context, ggml_sigmoid(context, by_stream(low, op.gates, streams)), op.gain);
  Node copies = low.graph.repeat(by_stream(low, op.input, 1),
                                 {low.program.widths[op.input.index], streams, low.rows()});
  Node spread = ggml_mul(context, copies, gates);
  low.set(op.output,
          op.accumulate ? ggml_add(context, spread, by_stream(low, op.output, streams)) : spread);
}

void lower_streams(const op::MatchStreams& op, Lowering& low) {
  ggml_context* context = low.context();
  const std::size_t streams = low.program.widths[op.output.index];
  Node products =
      ggml_mul(context, by_stream(low, op.left, streams), by_stream(low, op.right, streams));
  Node match = ggml_scale(context, ggml_sum_rows(context, products),
                          1 / std::sqrt(static_cast<float>(extent(products, 0))));
  Node size = ggml_clamp(context, ggml_abs(context, match), op::MatchStreams::kLeast,
                         std::numeric_limits<float>::max());
  low.set(op.output, ggml_mul(context, ggml_sqrt(context, size), ggml_sgn(context, match)));
}

}  // namespace cairn::gpu
