// The ops that keep no state.

#include <algorithm>
#include <variant>

#include "gpu/lowering.h"

namespace cairn::gpu {
namespace {

Node activate(ggml_context* context, Node node, Activation activation) {
  if (activation == Activation::kSigmoid) {
    return ggml_sigmoid(context, node);
  }
  return activation == Activation::kSilu ? ggml_silu(context, node) : ggml_gelu(context, node);
}

struct Lower {
  Lowering& low;
  Graph& graph = low.graph;
  ggml_context* context = low.context();

  Node product(const Tensor& weight, Node input) const {
    return ggml_mul_mat(context, low.device.weight(weight), input);
  }

  void operator()(const op::RmsNorm& op) const {
    const std::size_t size = op.norm.weight.size();
    const std::size_t runs = low.program.widths[op.input.index] / size;
    // Vulkan starts a workgroup for each run, and may allow only 65,535 along an axis.
    Node input = low.get(op.input);
    input = runs > 1 ? graph.reshape(input, {size, runs, low.rows()}) : input;
    low.set(op.output, low.normalize(input, op.norm));
  }

  void operator()(const op::Add& op) const {
    Node sum = ggml_add(context, low.get(op.output), low.get(op.input));
    low.set(op.output, op.scale == 1 ? sum : ggml_scale(context, sum, op.scale));
  }

  void operator()(const op::Copy& op) const {
    Node piece = graph.slice(low.get(op.input), 0, op.from, op.count);
    const std::size_t after = low.program.widths[op.output.index] - op.to - op.count;
    if (op.to + after > 0 && !low.values.contains(op.output.index)) {
      low.set(op.output, ggml_pad_ext(context, graph.contiguous(piece), static_cast<int>(op.to),
                                      static_cast<int>(after), 0, 0, 0, 0, 0, 0));
      return;
    }
    if (op.to > 0) {
      piece = graph.join(graph.slice(low.get(op.output), 0, 0, op.to), piece, 0);
    }
    if (after > 0) {
      piece = graph.join(piece, graph.slice(low.get(op.output), 0, op.to + op.count, after), 0);
    }
    low.set(op.output, op.to + after > 0 ? piece : ggml_cont(context, piece));
  }

  void operator()(const op::Gate& op) const {
    Node gate = activate(context, low.get(op.gate), op.activation);
    low.set(op.output, ggml_mul(context, low.get(op.output), gate));
  }

  void operator()(const op::SoftCap& op) const {
    Node ratio = ggml_scale(context, low.get(op.value), 1 / op.limit);
    low.set(op.value, ggml_scale(context, ggml_tanh(context, ratio), op.limit));
  }

  void operator()(const op::Linear& op) const {
    Node input = low.get(op.input);
    for (const op::Linear::Projection& projection : op.projections) {
      Node output = product(*projection.weight, input);
      if (!projection.bias.empty()) {
        output = ggml_add(context, output, low.device.vector(projection.bias));
      }
      if (projection.accumulate) {
        output = ggml_add(context, output, low.get(projection.output));
      }
      low.set(projection.output, output);
    }
  }

  void operator()(const op::GatedLinear& op) const {
    Node input = low.get(op.input);
    low.set(op.output, low.gated(product(*op.up, input), product(*op.gate, input), op.activation));
  }

  void operator()(const op::Experts& op) const {
    const std::size_t rows = low.rows();
    Node scores = low.get(op.scores);
    Node chosen = ggml_argsort_top_k(context, scores, static_cast<int>(op.used));
    const auto of_chosen = [&](Node table) {
      return ggml_get_rows(context, graph.reshape(table, {1, op.experts(), rows}), chosen);
    };
    Node weights = ggml_soft_max(context, graph.reshape(of_chosen(scores), {op.used, rows}));
    weights = graph.add(graph.reshape(weights, {1, op.used, rows}));
    if (!op.scales.empty()) {
      Node scales = graph.repeat(low.device.vector(op.scales), {op.experts(), rows});
      weights = ggml_mul(context, weights, of_chosen(scales));
    }

    const auto multiply = [&](const Tensor& weight, Node input) {
      return ggml_mul_mat_id(context, low.device.weight(weight), input, chosen);
    };
    Node input = graph.reshape(low.get(op.input), {op.gate->columns(), 1, rows});
    Node gate = multiply(*op.gate, input);
    Node up = op.up != nullptr ? multiply(*op.up, input)
                               : graph.slice(gate, 0, op.hidden_width(), op.hidden_width());
    Node hidden = low.gated(up, graph.slice(gate, 0, 0, op.hidden_width()), op.activation);
    Node sum = graph.sum_slices(ggml_mul(context, multiply(*op.down, hidden), weights), 1);
    sum = graph.reshape(sum, {extent(sum, 0), rows});
    low.set(op.output, op.accumulate ? ggml_add(context, sum, low.get(op.output)) : sum);
  }

  // Each row's input from `tap` rows before, or zeros before its span.
  Node delayed(Node input, std::size_t tap) const {
    Node sources = low.shared("earlier rows", nullptr, tap, 0, [&] {
      return graph.indices(low.rows(), [tap, kept = low.kept](const Part& part, auto rows) {
        for (std::size_t row = 0; row < rows.size(); ++row) {
          const bool exists =
              row >= tap && part.row(row - tap, kept).span == part.row(row, kept).span;
          rows[row] = static_cast<std::int32_t>(exists ? row - tap : rows.size());
        }
      });
    });
    return ggml_get_rows(context, ggml_pad(context, input, 0, 1, 0, 0), sources);
  }

  void operator()(const op::SpanConvolution& op) const {
    const std::size_t width = low.program.widths[op.input.index];
    const std::size_t groups = width / op.group_size;
    Node bases = graph.reshape(low.device.vector(op.base), {op.group_size, groups, op.taps});
    Node sum = nullptr;
    for (std::size_t tap = 0; tap < op.taps; ++tap) {
      Node input = tap == 0 ? low.get(op.input) : delayed(low.get(op.input), tap);
      input = graph.reshape(input, {op.group_size, groups, low.rows()});
      Node dynamic = graph.slice(low.get(op.dynamic), 0, op.offset + tap * groups, groups);
      Node term =
          ggml_add(context, ggml_mul(context, input, graph.slice(bases, 2, tap, 1)),
                   ggml_mul(context, input, graph.reshape(dynamic, {1, groups, low.rows()})));
      sum = sum == nullptr ? term : ggml_add(context, sum, term);
    }
    low.set(op.output, sum);
  }

  void operator()(const op::KeepOutputs& op) const {
    const std::map<std::size_t, Node> all = std::exchange(low.values, {});
    const bool drops_rows = low.rows() > low.shape.outputs;
    low.kept = true;
    if (low.rows() == 0) {
      return;
    }
    Node rows = !drops_rows ? nullptr : graph.indices(low.rows(), [](const Part& part, auto list) {
      std::ranges::copy(part.outputs, list.begin());
    });
    for (const Value value : op.values) {
      if (const auto found = all.find(value.index); found != all.end()) {
        low.set(value, drops_rows ? ggml_get_rows(context, found->second, rows) : found->second);
      }
    }
  }

  void operator()(const op::Attention& op) const { lower_attention(op, low); }
  void operator()(const op::DeltaNet& op) const { lower_delta_net(op, low); }
  void operator()(const op::NormStreams& op) const { lower_streams(op, low); }
  void operator()(const op::SumStreams& op) const { lower_streams(op, low); }
  void operator()(const op::SpreadStreams& op) const { lower_streams(op, low); }
  void operator()(const op::MatchStreams& op) const { lower_streams(op, low); }
  void operator()(const op::Embed& /*op*/) const { ensure(false, "the CPU embeds"); }
  void operator()(const op::EmbedNgrams& /*op*/) const { ensure(false, "the CPU embeds"); }
  void operator()(const op::SelectBlocks& /*op*/) const { ensure(false, "the CPU selects"); }
  void operator()(const op::CausalConvolution& /*op*/) const { ensure(false, "the CPU convolves"); }
  void operator()(const op::Delay& /*op*/) const { ensure(false, "the CPU delays"); }
  void operator()(const op::Recall& /*op*/) const { ensure(false, "the CPU recalls"); }
};

}  // namespace

Node Lowering::normalize(Node node, const Norm& norm) const {
  return ggml_mul(context(), ggml_rms_norm(context(), node, norm.epsilon),
                  device.vector(norm.weight));
}

Node Lowering::gated(Node input, Node gate, Activation activation) const {
  if (activation == Activation::kSigmoid) {
    return ggml_mul(context(), input, ggml_sigmoid(context(), graph.contiguous(gate)));
  }
  return activation == Activation::kSilu ? ggml_swiglu_split(context(), gate, input)
                                         : ggml_geglu_split(context(), gate, input);
}

void lower(const Op& op, Lowering& lowering) {
  std::visit(Lower{lowering}, op);
}

}  // namespace cairn::gpu
