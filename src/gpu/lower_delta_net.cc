#include <algorithm>
#include <array>
#include <numeric>

#include "gpu/lowering.h"

namespace cairn::gpu {
namespace {

using Inputs = std::array<Node, 3>;  // qkv, alpha and beta.

// One number for each piece of a batch.
template <class Number>
Node list_pieces(std::string_view name, std::size_t batch, Number number, Lowering& low) {
  return low.shared(name, nullptr, batch, 0, [&] {
    return low.graph.indices(low.shape.batches[batch].pieces, [=](const Part& part, auto list) {
      std::ranges::transform(part.batches[batch], list.begin(), number);
    });
  });
}

Inputs gather_rows(Inputs inputs, std::size_t batch, Lowering& low) {
  const BatchShape& shape = low.shape.batches[batch];
  Node rows = low.shared("batch rows", nullptr, batch, 0, [&] {
    return low.graph.indices(shape.pieces * shape.rows, [batch](const Part& part, auto list) {
      for (const Piece& piece : part.batches[batch]) {
        std::iota(list.begin(), list.begin() + static_cast<std::ptrdiff_t>(piece.rows),
                  static_cast<std::int32_t>(piece.first_row));
        list = list.subspan(piece.rows);
      }
    });
  });
  for (Node& input : inputs) {
    input = ggml_get_rows(low.context(), input, rows);
  }
  return inputs;
}

Node convolution_weights(const op::DeltaNet& op, Device& device) {
  const auto fill = [&op](std::byte* to) {
    for (std::size_t index = 0; index < op.convolution.size(); ++index) {
      reinterpret_cast<float*>(to)[index] =
          op.convolution[index % op.taps * op.channels() + index / op.taps];
    }
  };
  return device.constant({op.convolution.data(), 0}, GGML_TYPE_F32, {op.taps, op.channels()}, fill);
}

// Returns the batch's rows before the norm, piece by piece.
Node advance(const op::DeltaNet& op, const Inputs& inputs, std::size_t batch, Lowering& low) {
  Graph& graph = low.graph;
  ggml_context* context = low.context();
  const StateShelf::Layer& layer = low.states->layer(op);
  const std::size_t pieces = low.shape.batches[batch].pieces;
  const std::size_t rows = low.shape.batches[batch].rows;
  const std::size_t size = op.head_size;
  Node from = list_pieces("from", batch, [](const Piece& piece) { return piece.from; }, low);

  Node history = graph.reshape(ggml_get_rows(context, layer.history, from),
                               {op.taps - 1, op.channels(), pieces});
  Node fresh = graph.arrange(graph.reshape(inputs[0], {op.channels(), rows, pieces}), {1, 0});
  Node window = graph.join(history, fresh, 0);
  Node heads =
      ggml_silu(context, ggml_ssm_conv(context, window, convolution_weights(op, low.device)));
  heads = graph.reshape(heads, {size, op.channels() / size, rows, pieces});
  const auto unit_heads = [&](std::size_t first) {
    return ggml_l2_norm(context, graph.slice(heads, 1, first, op.key_heads), op.norm.epsilon);
  };
  const auto by_head = [&](Node node) {
    return graph.reshape(node, {1, op.value_heads, rows, pieces});
  };
  Node decay =
      ggml_softplus(context, ggml_add(context, inputs[1], low.device.vector(op.alpha_bias)));
  decay = ggml_mul(context, decay, low.device.vector(op.decay_rate));
  Node states =
      graph.reshape(ggml_get_rows(context, layer.states, from), {op.state_floats(), 1, pieces});
  // It scales the queries itself, and gives the rows and then the new states.
  Node result =
      ggml_gated_delta_net(context, unit_heads(0), unit_heads(op.key_heads),
                           graph.slice(heads, 1, 2 * op.key_heads, op.value_heads), by_head(decay),
                           by_head(ggml_sigmoid(context, inputs[2])), states);
  graph.add(result);

  if (low.shape.batches[batch].saves) {
    Node to = list_pieces("to", batch, [](const Piece& piece) { return *piece.to; }, low);
    const auto save = [&](Node slots, Node contents) {
      graph.add(
          ggml_set_rows(context, slots, graph.reshape(contents, {extent(slots, 0), pieces}), to));
    };
    save(layer.history, graph.slice(window, 0, rows, op.taps - 1));
    save(layer.states, graph.slice(result, 1, rows * pieces, size * pieces));
  }
  return graph.slice(result, 1, 0, rows * pieces);
}

void log_drafts(const op::DeltaNet& op, const Inputs& inputs, Lowering& low) {
  Node rows = low.shared("draft rows", nullptr, 0, 0, [&] {
    return low.graph.indices(low.shape.drafts, [](const Part& part, auto list) {
      std::ranges::copy(part.drafts, list.begin());
    });
  });
  Node entries = low.shared("log entries", nullptr, 0, 0, [&] {
    return low.graph.indices(low.shape.drafts, [](const Part& part, auto list) {
      std::iota(list.begin(), list.end(), static_cast<std::int32_t>(part.first_draft));
    });
  });
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    low.graph.add(ggml_set_rows(low.context(), low.states->layer(op).log[index],
                                ggml_get_rows(low.context(), inputs[index], rows), entries));
  }
}

// For each of the part's rows, its place among the batches' rows.
void list_places(const Part& part, std::span<std::int32_t> places) {
  std::int32_t place = 0;
  for (const Batch& batch : part.batches) {
    for (const Piece& piece : batch) {
      for (std::int32_t& entry : places.subspan(piece.first_row, piece.rows)) {
        entry = place++;
      }
    }
  }
}

}  // namespace

void lower_delta_net(const op::DeltaNet& op, Lowering& lowering) {
  Lowering& low = lowering;
  Graph& graph = low.graph;
  const Inputs inputs = {low.get(op.qkv), low.get(op.alpha), low.get(op.beta)};
  if (low.shape.drafts > 0) {
    log_drafts(op, inputs, low);
  }
  Node mixed = nullptr;
  if (low.shape.batches.size() == 1) {
    mixed = advance(op, inputs, 0, low);
  } else {
    for (std::size_t batch = 0; batch < low.shape.batches.size(); ++batch) {
      // The copy lets go of the batch's states, which the same tensor holds.
      Node rows =
          ggml_cont(low.context(), advance(op, gather_rows(inputs, batch, low), batch, low));
      mixed = graph.add(graph.join(mixed, rows, 1));
    }
    Node places =
        low.shared("places", nullptr, 0, 0, [&] { return graph.indices(low.rows(), list_places); });
    mixed = ggml_get_rows(low.context(), mixed, places);
  }
  const auto by_head = [&](Node node) {
    return graph.reshape(node, {op.head_size, op.value_heads, low.rows()});
  };
  low.set(op.output, low.gated(low.normalize(by_head(mixed), op.norm), by_head(low.get(op.gate)),
                               op.gate_activation));
}

void lower_replay(const op::DeltaNet& op, Lowering& lowering) {
  for (std::size_t batch = 0; batch < lowering.shape.batches.size(); ++batch) {
    advance(op, gather_rows(lowering.states->layer(op).log, batch, lowering), batch, lowering);
  }
}

}  // namespace cairn::gpu
