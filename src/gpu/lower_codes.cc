// Attention over compressed records. Flash attention gives no denominator by which two results
// could be merged, so code slots and row slots must meet before the softmax.

#include <algorithm>

#include "gpu/lowering.h"

namespace cairn::gpu {
namespace {

// Devices round a product's factors to F16 or to blocks with F16 scales, where the probabilities
// of a long context would vanish.
constexpr float kProbabilityGain = 1024;

// The code slots in range, for one side of a layer.
class Codes {
 public:
  Codes(const AttentionInputs& inputs, Side side, Lowering& lowering)
      : low_(lowering),
        graph_(lowering.graph),
        half_(inputs.shelf.half(inputs.op.kv_layer, side)),
        format_(half_.format),
        range_(inputs.ranges.codes),
        heads_(inputs.op.kv.heads),
        shelf_(inputs.shelf) {}

  std::size_t parts() const { return format_.parts; }

  // Multiplies each matrix by its own factors, [slot][head * parts + part][query][row], without
  // expanding it: the row scales are folded into the factors, and the zeros add one number a query.
  Node multiply(Node factors) const {
    ggml_context* context = low_.context();
    const std::size_t planes = format_.planes.size();
    const auto field = [&](std::size_t index) {
      return ggml_cast(context, in_range(planes + index), GGML_TYPE_F32);
    };
    Node offsets = nullptr;
    if (format_.has_row_fields) {
      offsets = graph_.add(graph_.precise_product(factors, field(1)));
      factors = ggml_mul(context, factors, field(0));
    }
    Node sum = graph_.precise_product(in_range(0), factors);
    for (std::size_t plane = 1; plane < planes; ++plane) {
      sum = ggml_add(context, sum, graph_.precise_product(in_range(plane), factors));
    }
    if (offsets != nullptr) {
      offsets = graph_.reshape(offsets, {1, extent(sum, 1), extent(sum, 2), range_.count});
      sum = ggml_add(context, sum, offsets);
    }
    return format_.has_column_scales ? ggml_mul(context, sum, field(2)) : sum;
  }

  // One head's matrices as floats, [slot][part][column][row].
  Node expand(std::size_t head) const {
    ggml_context* context = low_.context();
    Node tiles = low_.shared("tiles", &shelf_, heads_, head, [&] {
      return graph_.indices(range_.count, [first = range_.first, heads = heads_, head](
                                              const Part& /*part*/, auto list) {
        for (std::size_t slot = 0; slot < list.size(); ++slot) {
          list[slot] = static_cast<std::int32_t>((first + slot) * heads + head);
        }
      });
    });
    const auto array = [&](std::size_t index) {
      Node all = half_.codes[index];
      const std::size_t inner = extent(all, 0);
      const std::size_t outer = extent(all, 1);
      all = graph_.reshape(all, {inner * outer * parts(), heads_ * extent(all, 3)});
      return graph_.reshape(ggml_get_rows(context, all, tiles),
                            {inner, outer, parts(), range_.count});
    };
    const std::size_t planes = format_.planes.size();
    Node values = array(0);
    for (std::size_t plane = 1; plane < planes; ++plane) {
      values = ggml_add_inplace(context, values, array(plane));
    }
    if (format_.has_row_fields) {
      values = ggml_mul_inplace(context, values, array(planes));
      values = ggml_add_inplace(context, values, array(planes + 1));
    }
    if (format_.has_column_scales) {
      Node scales = graph_.reshape(array(planes + 2), {1, format_.columns, parts(), range_.count});
      values = ggml_mul_inplace(context, values, scales);
    }
    return values;
  }

 private:
  Node in_range(std::size_t array) const {
    return graph_.slice(half_.codes[array], 3, range_.first, range_.count);
  }

  Lowering& low_;
  Graph& graph_;
  const PageShelf::Half& half_;
  const CodeFormat& format_;
  SlotRange range_;
  std::size_t heads_;
  const PageShelf& shelf_;
};

// `queries` are [KV head][query][channel]. Returns [KV head][query][key].
Node score_codes(const Codes& keys, Node queries, std::size_t slots, const Graph& graph) {
  const std::size_t width = extent(queries, 0) / keys.parts();
  const std::size_t count = extent(queries, 1);
  const std::size_t heads = extent(queries, 2);
  Node factors =
      graph.arrange(graph.reshape(queries, {width, keys.parts(), count, heads}), {0, 2, 1});
  factors = graph.repeat(graph.reshape(factors, {width, count, keys.parts() * heads}),
                         {width, count, keys.parts() * heads, slots});
  Node scores =
      graph.reshape(keys.multiply(factors), {kPageTokens, count, keys.parts(), heads * slots});
  scores = graph.reshape(graph.sum_slices(scores, 2), {kPageTokens, count * heads, slots});
  return graph.reshape(graph.arrange(scores, {0, 2, 1}), {kPageTokens * slots, count, heads});
}

// `weights` are [KV head][query][key], for the code slots and more.
// Returns [KV head][query][channel].
Node mix_codes(const Codes& values, Node weights, std::size_t slots, const Graph& graph) {
  const std::size_t count = extent(weights, 1);
  const std::size_t heads = extent(weights, 2);
  const std::size_t parts = values.parts();
  Node factors =
      graph.reshape(weights, {kPageTokens, extent(weights, 0) / kPageTokens, count * heads});
  factors = graph.arrange(graph.slice(factors, 1, 0, slots), {0, 2, 1});
  factors = graph.repeat(graph.reshape(factors, {kPageTokens * count, 1, heads, slots}),
                         {kPageTokens * count, parts, heads, slots});
  Node mixed = values.multiply(graph.reshape(factors, {kPageTokens, count, parts * heads, slots}));
  const std::size_t width = extent(mixed, 0);
  mixed = graph.arrange(graph.reshape(mixed, {width * count * parts * heads, slots}), {1, 0});
  mixed = ggml_sum_rows(graph.context(), graph.contiguous(mixed));
  mixed = graph.arrange(graph.reshape(mixed, {width, count, parts, heads}), {0, 2, 1});
  return graph.reshape(mixed, {width * parts, count, heads});
}

Node attend_folded(const AttentionInputs& inputs, Lowering& low) {
  const op::Attention& op = inputs.op;
  Graph& graph = low.graph;
  ggml_context* context = low.context();
  const Codes keys(inputs, Side::kKeys, low);
  const Codes values(inputs, Side::kValues, low);
  const std::size_t size = op.kv.head_size;
  const std::size_t slots = inputs.ranges.codes.count;
  const std::size_t all_keys = inputs.ranges.slots() * kPageTokens;
  Node row_keys = inputs.rows(graph, Side::kKeys);
  Node row_values = graph.contiguous(graph.arrange(inputs.rows(graph, Side::kValues), {1, 0}));

  // So few rows at a time that they take no more scratch than expanding a head would.
  const std::size_t most_rows =
      std::max<std::size_t>(1, size / (2 * op.heads * std::max(keys.parts(), values.parts())));
  Node all = nullptr;
  for (std::size_t first = 0; first < low.rows(); first += most_rows) {
    const std::size_t rows = std::min(most_rows, low.rows() - first);
    const std::size_t count = rows * op.heads / op.kv.heads;
    Node queries = graph.arrange(graph.slice(inputs.queries, 2, first, rows), {0, 2, 1});
    queries = graph.reshape(queries, {size, count, op.kv.heads});
    Node scores = graph.join(score_codes(keys, queries, slots, graph),
                             graph.precise_product(row_keys, queries), 0);
    Node weights = ggml_soft_max_ext(context, graph.reshape(scores, {all_keys, rows, op.heads}),
                                     graph.slice(inputs.mask, 1, first, rows), op.scale, 0);
    weights = ggml_scale(context, weights, kProbabilityGain);
    weights = graph.reshape(weights, {all_keys, count, op.kv.heads});
    Node row_weights = graph.slice(weights, 0, slots * kPageTokens, extent(row_keys, 1));
    Node mixed = graph.add(graph.precise_product(row_values, graph.contiguous(row_weights)));
    mixed = ggml_add(context, mix_codes(values, weights, slots, graph), mixed);
    mixed = graph.reshape(ggml_scale(context, mixed, 1 / kProbabilityGain), {size, rows, op.heads});
    all = graph.add(graph.join(all, graph.contiguous(graph.arrange(mixed, {0, 2, 1})), 2));
  }
  return all;
}

// One head's keys or values in every slot in range, as F16 [token][channel].
Node expand_head(const AttentionInputs& inputs, Side side, std::size_t head, Lowering& low) {
  Graph& graph = low.graph;
  const std::size_t size = inputs.op.kv.head_size;
  const std::size_t tokens = inputs.ranges.slots() * kPageTokens;
  const std::size_t coded = inputs.ranges.codes.count * kPageTokens;
  // Devices cannot join F16 tensors, so both kinds of slot are copied to one that all heads reuse.
  Node room = low.shared("expanded", &inputs.shelf, size, static_cast<std::size_t>(side),
                         [&] { return make_tensor(low.context(), GGML_TYPE_F16, {size, tokens}); });
  Node floats = Codes(inputs, side, low).expand(head);
  floats =
      side == Side::kKeys ? graph.arrange(floats, {0, 2, 1}) : graph.arrange(floats, {1, 2, 0});
  graph.add(ggml_cpy(low.context(), floats, graph.slice(room, 1, 0, coded)));
  graph.add(ggml_cpy(low.context(), graph.slice(inputs.rows(graph, side), 2, head, 1),
                     graph.slice(room, 1, coded, tokens - coded)));
  return room;
}

Node attend_expanded(const AttentionInputs& inputs, Lowering& low) {
  const op::Attention& op = inputs.op;
  Graph& graph = low.graph;
  const std::size_t group = op.heads / op.kv.heads;
  Node all = nullptr;
  for (std::size_t head = 0; head < op.kv.heads; ++head) {
    Node keys = expand_head(inputs, Side::kKeys, head, low);
    Node values = expand_head(inputs, Side::kValues, head, low);
    Node queries = graph.slice(inputs.queries, 1, head * group, group);
    Node mixed = flash_attention(graph, queries, keys, values, inputs.mask, op.scale);
    all = graph.add(graph.join(all, mixed, 1));
  }
  return all;
}

}  // namespace

Node attend_to_codes(const AttentionInputs& inputs, Lowering& lowering) {
  return lowering.rows() <= kMostFoldedRows ? attend_folded(inputs, lowering)
                                            : attend_expanded(inputs, lowering);
}

}  // namespace cairn::gpu
