#include "gpu/segment_graphs.h"

#include <algorithm>
#include <map>
#include <set>
#include <variant>

namespace cairn::gpu {
namespace {

// Enough for decoding with drafts of each length, and their replays.
constexpr std::size_t kMostCachedGraphs = 16;

}  // namespace

SegmentGraphs::SegmentGraphs(const Program& program, const Segment& segment,
                             const CacheLayout& layout, const GpuLimits& limits, Device& device)
    : program_(&program), segment_(&segment), layout_(&layout), limits_(limits), device_(&device) {
  make_shelves();
  for (const PartShape& shape : largest_shapes()) {
    const auto graph = build(shape, /*checks_support=*/true);
    device.measure(*graph);
    device.expect_staging(result_bytes(*graph));
  }
}

std::span<const Op> SegmentGraphs::ops() const {
  return std::span(program_->ops)
      .subspan(segment_->first_op, segment_->end_op - segment_->first_op);
}

void SegmentGraphs::make_shelves() {
  std::set<std::size_t> written;
  std::vector<const op::DeltaNet*> nets;
  for (const Op& any : ops()) {
    if (const auto* attention = std::get_if<op::Attention>(&any);
        attention && attention->stores()) {
      written.insert(attention->kv_layer);
    } else if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
      nets.push_back(net);
    }
  }
  std::map<std::pair<std::size_t, bool>, std::vector<const op::Attention*>> readers;
  for (const Op& any : ops()) {
    if (const auto* attention = std::get_if<op::Attention>(&any); attention && attention->reads()) {
      const std::size_t layer = attention->kv_layer;
      readers[{layout_->group_of(layer).index, written.contains(layer)}].push_back(attention);
    }
  }
  for (const auto& [key, list] : readers) {
    shelves.push_back(std::make_unique<PageShelf>(*device_, *layout_, limits_, list, key.second));
  }
  if (!nets.empty()) {
    states = std::make_unique<StateShelf>(*device_, *layout_, limits_, nets);
  }
}

std::vector<PartShape> SegmentGraphs::largest_shapes() const {
  std::vector<PartShape> shapes;
  const auto add = [&](std::size_t rows, std::size_t outputs) {
    outputs = std::min({outputs, limits_.outputs, limits_.step_rows});
    PartShape shape{
        segment_->starts_kept ? outputs : std::min(rows, limits_.step_rows), outputs, 0, {}, {}};
    for (const auto& shelf : shelves) {
      shape.shelves.push_back(shelf->widest_ranges());
    }
    if (states) {
      shape.drafts = std::min(limits_.drafts, shape.rows);
      shape.batches = {{1, shape.rows, true}};
    }
    if (std::ranges::find(shapes, shape) == shapes.end()) {
      shapes.push_back(shape);
    }
  };
  add(limits_.step_rows, limits_.step_rows);
  if (std::ranges::any_of(shelves, &PageShelf::has_codes)) {
    add(limits_.step_rows, kMostFoldedRows);
    add(kMostFoldedRows, kMostFoldedRows);
  }
  if (states && limits_.step_rows > 1) {
    // The most states at once, beside the most rows.
    PartShape ragged = shapes.front();
    const std::size_t pieces = std::min(StateShelf::kMostBatchPieces, ragged.rows - 1);
    ragged.batches = {{pieces, 1, true}, {1, ragged.rows - pieces, true}};
    shapes.push_back(ragged);
  }
  if (states && limits_.drafts > 0) {
    const std::size_t pieces = std::min(StateShelf::kMostBatchPieces, limits_.drafts);
    shapes.push_back({0, 0, 0, {}, {{pieces, 1, true}, {1, limits_.drafts, true}}});
  }
  return shapes;
}

// A generous bound, since ggml aborts on a full context. Memory that stays untouched costs nothing.
std::size_t SegmentGraphs::most_nodes(const PartShape& shape) const {
  std::size_t nodes = 64 + 4 * program_->widths.size();
  for (const Op& any : ops()) {
    nodes += 32;
    if (const auto* attention = std::get_if<op::Attention>(&any)) {
      const bool has_codes = std::ranges::any_of(shelves, &PageShelf::has_codes);
      nodes += 64 + (has_codes ? 192 * (1 + std::max(kMostFoldedRows, attention->kv.heads)) : 0);
    } else if (std::holds_alternative<op::DeltaNet>(any)) {
      nodes += 64 * shape.batches.size();
    } else if (const auto* experts = std::get_if<op::Experts>(&any)) {
      nodes += 2 * experts->used;
    } else if (const auto* convolution = std::get_if<op::SpanConvolution>(&any)) {
      nodes += 16 * convolution->taps;
    } else if (const auto* linear = std::get_if<op::Linear>(&any)) {
      nodes += 8 * linear->projections.size();
    }
  }
  return nodes;
}

std::unique_ptr<Graph> SegmentGraphs::build(const PartShape& shape, bool checks_support) const {
  auto graph = std::make_unique<Graph>(most_nodes(shape));
  Lowering low{*program_,    *layout_, *device_, shelves,
               states.get(), shape,    *graph,   segment_->starts_kept};
  const bool is_replay = shape.rows == 0;
  for (const Value value : is_replay ? std::span<const Value>() : segment_->inputs) {
    Node node = graph->input(GGML_TYPE_F32, {program_->widths[value.index], shape.rows});
    graph->value_inputs.push_back({value, node});
    low.values[value.index] = node;
  }
  for (std::size_t index = segment_->first_op; index < segment_->end_op; ++index) {
    const int first_node = ggml_graph_n_nodes(graph->nodes());
    const auto* net = std::get_if<op::DeltaNet>(&program_->ops[index]);
    if (low.rows() > 0) {
      lower(program_->ops[index], low);
    } else if (is_replay && net != nullptr) {
      lower_replay(*net, low);
    }
    if (checks_support) {
      check_support(*graph, first_node, index);
    }
  }
  for (const Value value : low.rows() == 0 ? std::span<const Value>() : segment_->outputs) {
    graph->value_outputs.push_back({value, graph->output(low.get(value))});
  }
  return graph;
}

void SegmentGraphs::check_support(const Graph& graph, int first_node, std::size_t op) const {
  for (int index = first_node; index < ggml_graph_n_nodes(graph.nodes()); ++index) {
    const ggml_tensor* node = ggml_graph_node(graph.nodes(), index);
    if (!device_->supports(node)) {
      const ggml_tensor* first = node->src[0];
      fail(ErrorCode::kUnsupported,
           "{} cannot run {}: it lacks {} for {} of shape {}x{}x{}x{}; keep that on the CPU with "
           "a lower -ngl, or try another cache type or a shorter context",
           device_->name(), describe_op(*program_, op), ggml_op_desc(node),
           ggml_type_name(first->type), first->ne[0], first->ne[1], first->ne[2], first->ne[3]);
    }
  }
}

void SegmentGraphs::reserve() {
  for (const PartShape& shape : largest_shapes()) {
    device_->place(*build(shape, /*checks_support=*/false));
  }
}

const Graph& SegmentGraphs::graph_for(const PartShape& shape) {
  if (generation_ != device_->generation()) {
    cached_.clear();
  }
  if (const auto found = std::ranges::find(cached_, shape, &Cached::shape);
      found != cached_.end()) {
    cached_.splice(cached_.begin(), cached_, found);
    return *found->graph;
  }
  auto graph = build(shape, /*checks_support=*/false);
  device_->place(*graph);
  if (std::exchange(generation_, device_->generation()) != device_->generation()) {
    cached_.clear();
  } else if (cached_.size() == kMostCachedGraphs) {
    cached_.pop_back();
  }
  cached_.push_front({shape, std::move(graph)});
  return *cached_.front().graph;
}

std::size_t result_bytes(const Graph& graph) {
  std::size_t bytes = 0;
  for (const Graph::Crossing& output : graph.value_outputs) {
    bytes += ggml_nbytes(output.node);
  }
  for (const Graph::Stored& stored : graph.stored) {
    bytes += ggml_nbytes(stored.keys) + ggml_nbytes(stored.values);
  }
  return bytes;
}

}  // namespace cairn::gpu
