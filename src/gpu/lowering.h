#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "gpu/device.h"
#include "gpu/graph.h"
#include "gpu/page_shelf.h"
#include "gpu/state_shelf.h"
#include "program/program.h"

namespace cairn::gpu {

// What the ops of one segment share while they are turned into a graph for parts of one shape.
struct Lowering {
  const Program& program;
  const CacheLayout& layout;
  Device& device;
  std::span<const std::unique_ptr<PageShelf>> shelves;
  const StateShelf* states;
  const PartShape& shape;
  Graph& graph;
  bool kept;  // op::KeepOutputs has passed.

  std::map<std::size_t, Node> values = {};  // The latest of each, as [row][channel].
  // Inputs and masks that several ops use, by name and by whatever else tells them apart.
  using SharedKey = std::tuple<std::string_view, const void*, std::size_t, std::size_t, bool>;
  std::map<SharedKey, Node> shared_nodes = {};

  ggml_context* context() const { return graph.context(); }
  std::size_t rows() const { return kept ? shape.outputs : shape.rows; }
  Node get(Value value) const { return values.at(value.index); }
  void set(Value value, Node node) {
    values[value.index] = graph.add(graph.reshape(node, {program.widths[value.index], rows()}));
  }

  template <class Make>
  Node shared(std::string_view name, const void* owner, std::size_t first, std::size_t second,
              const Make& make) {
    const SharedKey key = {name, owner, first, second, kept};
    if (!shared_nodes.contains(key)) {
      shared_nodes[key] = make();
    }
    return shared_nodes[key];
  }

  // Along the innermost axis, which is as long as the norm's weight.
  Node normalize(Node node, const Norm& norm) const;
  // input * activation(gate), for operands of one shape.
  Node gated(Node input, Node gate, Activation activation) const;
};

// Not for the ops that always run on the CPU.
void lower(const Op& op, Lowering& lowering);

void lower_attention(const op::Attention& op, Lowering& lowering);
void lower_delta_net(const op::DeltaNet& op, Lowering& lowering);
void lower_streams(const op::NormStreams& op, Lowering& low);
void lower_streams(const op::SumStreams& op, Lowering& low);
void lower_streams(const op::SpreadStreams& op, Lowering& low);
void lower_streams(const op::MatchStreams& op, Lowering& low);
// Advances the batches' states by rows of the draft log.
void lower_replay(const op::DeltaNet& op, Lowering& lowering);

// What a layer's queries read: a shelf's slots in range, under one mask.
struct AttentionInputs {
  const op::Attention& op;
  const PageShelf& shelf;
  ShelfRanges ranges;
  Node queries;  // [row][head][channel], not yet scaled.
  Node mask;     // [row][key], F16. The code slots' keys come first.

  // The row slots in range, as [head][token][channel].
  Node rows(const Graph& graph, Side side) const;
};

// Attention where some keys are in code slots. Returns [row][head][channel].
Node attend_to_codes(const AttentionInputs& inputs, Lowering& lowering);

Node flash_attention(const Graph& graph, Node queries, Node keys, Node values, Node mask,
                     float scale);

// The rows as a record of a block type would give them back. Other types leave them as they are.
Node round_like_record(const Graph& graph, Node rows, CacheType type);

// Up to this many rows read code slots in place; more expand them, one head at a time.
inline constexpr std::size_t kMostFoldedRows = 16;

}  // namespace cairn::gpu
