// With a block type and no tail, a query reads even its own key from a record. The host encodes
// that only after the graph has run, so the graph rounds the same way as kv/block_codec.cc.

#include "gpu/lowering.h"

namespace cairn::gpu {
namespace {

// x / y, and 0 where y is 0.
Node divide(ggml_context* context, Node x, Node y) {
  Node square = ggml_scale_bias(context, ggml_sqr(context, y), 1, 1e-30F);
  return ggml_mul(context, x, ggml_div(context, y, square));
}

Node nearest_level(ggml_context* context, Node position, float lowest, float highest) {
  Node rounded = ggml_floor(context, ggml_scale_bias(context, position, 1, 0.5F));
  return ggml_clamp(context, rounded, lowest, highest);
}

Node round_blocks(ggml_context* context, Node blocks, const CacheTypeInfo& info) {
  const auto largest_of = [&](Node node) {
    return ggml_pool_2d(context, node, GGML_OP_POOL_MAX, kBlockChannels, 1, kBlockChannels, 1, 0,
                        0);
  };
  const auto half = static_cast<float>(1U << (info.bits - 1));
  Node highest = largest_of(blocks);
  Node lowest = ggml_neg(context, largest_of(ggml_neg(context, blocks)));
  Node spread = ggml_sub(context, highest, lowest);
  if (info.has_minimum) {
    Node scale = ggml_scale(context, spread, 1 / (2 * half - 1));
    Node position = divide(context, ggml_sub(context, blocks, lowest), scale);
    Node levels = nearest_level(context, position, 0, 2 * half - 1);
    return ggml_add(context, ggml_mul(context, levels, scale), lowest);
  }
  Node is_positive = ggml_step(context, ggml_add(context, highest, lowest));
  Node extreme = ggml_add(context, ggml_mul(context, spread, is_positive), lowest);
  Node scale = ggml_scale(context, extreme, -1 / half);
  Node levels = nearest_level(context, divide(context, blocks, scale), -half, half - 1);
  if (info.type == CacheType::kQ60) {
    Node weighted = ggml_mul(context, ggml_sqr(context, blocks), levels);
    Node squares = ggml_sum_rows(context, ggml_mul(context, weighted, levels));
    scale = ggml_div(context, ggml_sum_rows(context, ggml_mul(context, weighted, blocks)),
                     ggml_scale_bias(context, squares, 1, 1e-30F));
  }
  return ggml_mul(context, levels, scale);
}

}  // namespace

Node round_like_record(const Graph& graph, Node rows, CacheType type) {
  ggml_context* context = graph.context();
  if (describe(type).family != CacheFamily::kBlock) {
    return rows;
  }
  if (const ggml_type twin = ggml_twin(type); twin != GGML_TYPE_COUNT) {
    return ggml_cast(context, ggml_cast(context, rows, twin), GGML_TYPE_F32);
  }
  const std::size_t count = static_cast<std::size_t>(ggml_nelements(rows)) / kBlockChannels;
  Node rounded =
      round_blocks(context, graph.reshape(rows, {kBlockChannels, count}), describe(type));
  return graph.reshape(rounded, {extent(rows, 0), extent(rows, 1)});
}

}  // namespace cairn::gpu
