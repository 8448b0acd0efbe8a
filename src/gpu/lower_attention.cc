// Prepares queries, keys and values, appends to row slots, and builds the masks.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "gpu/lowering.h"

namespace cairn::gpu {
namespace {

// Tables that depend on no model are named by these addresses.
constexpr char kMaskTable = 0;
constexpr char kHadamardTable = 0;

Node rotate(const op::Attention& op, Node heads, Lowering& low) {
  const Rope& rope = low.program.ropes[op.rope];
  const std::size_t pairs = rope.frequencies.size();
  if (pairs == 0) {
    return heads;
  }
  const bool is_past = op.reach == op::Attention::Reach::kPast;
  Node positions = low.shared("positions", nullptr, is_past, 0, [&] {
    return low.graph.indices(low.rows(), [&op, kept = low.kept](const Part& part, auto list) {
      for (std::size_t row = 0; row < list.size(); ++row) {
        list[row] = static_cast<std::int32_t>(query_position(op, part.row(row, kept)));
      }
    });
  });
  // With a base of 1, ggml's angle is the position over a divisor of ours, whatever the scaling.
  Node divisors = low.device.constant({&rope, 1}, GGML_TYPE_F32, {pairs}, [&rope](std::byte* to) {
    std::ranges::transform(rope.frequencies, reinterpret_cast<float*>(to), [](double frequency) {
      return static_cast<float>(1 / std::max(frequency, 1e-30));
    });
  });
  const int mode = rope.pairing == Rope::Pairing::kHalves ? GGML_ROPE_TYPE_NEOX : 0;
  return ggml_rope_ext(low.context(), heads, positions, divisors, static_cast<int>(2 * pairs), mode,
                       /*n_ctx_orig=*/1, /*freq_base=*/1, /*freq_scale=*/1, /*ext_factor=*/0,
                       static_cast<float>(rope.magnitude), /*beta_fast=*/1, /*beta_slow=*/1);
}

Node hadamard(const op::Attention& op, Node heads, Side side, Lowering& low) {
  const std::size_t width = low.layout.rotation(op.kv_layer, side);
  if (width == 1) {
    return heads;
  }
  const auto fill = [width](std::byte* to) {
    const float size = 1 / std::sqrt(static_cast<float>(width));
    for (std::size_t index = 0; index < width * width; ++index) {
      const bool is_negative = std::popcount(index / width & index % width) % 2 == 1;
      reinterpret_cast<float*>(to)[index] = is_negative ? -size : size;
    }
  };
  Node matrix = low.device.constant({&kHadamardTable, width}, GGML_TYPE_F32, {width, width}, fill);
  const auto runs = static_cast<std::size_t>(ggml_nelements(heads)) / width;
  Node product = low.graph.precise_product(matrix, low.graph.reshape(heads, {width, runs}));
  return low.graph.reshape(product, {extent(heads, 0), extent(heads, 1), extent(heads, 2)});
}

// For queries and keys.
Node prepare(const op::Attention& op, Node heads, const std::optional<Norm>& norm, Lowering& low) {
  return hadamard(op, rotate(op, norm ? low.normalize(heads, *norm) : heads, low), Side::kKeys,
                  low);
}

void append(const op::Attention& op, const PageShelf& shelf, Side side, Node heads, Lowering& low) {
  Graph& graph = low.graph;
  const PageGroup& group = shelf.group();
  const std::size_t width = op.kv.heads * op.kv.head_size;
  Node slots = shelf.half(op.kv_layer, side).rows;
  slots = graph.reshape(slots, {width, kPageTokens * extent(slots, 3)});
  for (const PageKind kind : group.kinds()) {
    if (kind.is_exact() ? group.exact_bytes == 0 : group.seals_pages) {
      continue;
    }
    Node targets = low.shared("targets", &shelf, kind.index(), 0, [&] {
      return graph.indices(low.rows(), [&shelf, kind](const Part& part, auto list) {
        shelf.list_targets(part, kind, list);
      });
    });
    Node rows = graph.reshape(heads, {width, low.rows()});
    if (!kind.is_exact() && shelf.has_codes()) {
      const LayerTypes types = low.layout.record_types(op.kv_layer);
      rows = round_like_record(graph, rows, side == Side::kKeys ? types.keys : types.values);
    }
    graph.add(ggml_set_rows(low.context(), slots, rows, targets));
  }
}

void store(const op::Attention& op, const PageShelf* shelf, Lowering& low) {
  Graph& graph = low.graph;
  const auto heads_of = [&](Value value) {
    return graph.reshape(low.get(value), {op.kv.head_size, op.kv.heads, low.rows()});
  };
  Node keys = graph.output(prepare(op, heads_of(op.key), op.key_norm, low));
  Node values = heads_of(op.value);
  values = op.value_norm ? low.normalize(values, *op.value_norm) : values;
  values = graph.output(hadamard(op, values, Side::kValues, low));
  graph.stored.push_back({op.kv_layer, keys, values});
  if (shelf != nullptr) {
    append(op, *shelf, Side::kKeys, keys, low);
    append(op, *shelf, Side::kValues, values, low);
  }
}

void fill_mask_table(std::byte* to) {
  auto* table = reinterpret_cast<ggml_fp16_t*>(to);
  const ggml_fp16_t hidden = ggml_fp32_to_fp16(-std::numeric_limits<float>::infinity());
  for (std::size_t end = 0; end <= kPageTokens; ++end) {
    for (std::size_t begin = 0; begin <= end; ++begin) {
      ggml_fp16_t* row = table + mask_pattern(begin, end) * kPageTokens;
      std::fill_n(row, kPageTokens, hidden);
      std::fill(row + begin, row + end, 0);
    }
  }
}

// The host sends one number for each query and page, and the device looks the page's mask up. The
// table's F16 pairs pass as integers, since looking floats up would widen them to F32.
Node make_mask(const op::Attention& op, const PageShelf& shelf, std::size_t slots, Lowering& low) {
  const std::size_t patterns = mask_pattern(kPageTokens - 1, kPageTokens) + 1;
  Node table = low.device.constant({&kMaskTable, 0}, GGML_TYPE_I32, {kPageTokens / 2, patterns},
                                   fill_mask_table);
  Node choices = low.graph.indices(slots * low.rows(),
                                   [&op, &shelf, kept = low.kept](const Part& part, auto list) {
                                     shelf.list_masks(part, kept, op, list);
                                   });
  Node mask = low.graph.reshape(ggml_get_rows(low.context(), table, choices),
                                {slots * kPageTokens / 2, low.rows()});
  mask->type = GGML_TYPE_F16;
  mask->ne[0] *= 2;
  mask->nb[0] /= 2;
  return mask;
}

}  // namespace

Node AttentionInputs::rows(const Graph& graph, Side side) const {
  Node slots =
      graph.slice(shelf.half(op.kv_layer, side).rows, 3, ranges.rows.first, ranges.rows.count);
  slots = graph.reshape(slots, {op.kv.head_size, op.kv.heads, ranges.rows.count * kPageTokens});
  return graph.arrange(slots, {0, 2, 1});
}

Node flash_attention(const Graph& graph, Node queries, Node keys, Node values, Node mask,
                     float scale) {
  Node mixed = ggml_flash_attn_ext(graph.context(), graph.arrange(queries, {0, 2, 1}), keys, values,
                                   mask, scale, 0, 0);
  ggml_flash_attn_ext_set_prec(mixed, GGML_PREC_F32);
  return mixed;
}

void lower_attention(const op::Attention& op, Lowering& lowering) {
  Lowering& low = lowering;
  Graph& graph = low.graph;
  const auto found = std::ranges::find_if(
      low.shelves, [&](const auto& candidate) { return candidate->holds(op.kv_layer); });
  if (op.stores()) {
    store(op, found == low.shelves.end() ? nullptr : found->get(), low);
  }
  if (!op.reads()) {
    return;
  }

  const PageShelf& shelf = **found;
  const ShelfRanges& ranges =
      low.shape.shelves[static_cast<std::size_t>(found - low.shelves.begin())];
  const std::size_t size = op.kv.head_size;
  Node heads = graph.reshape(low.get(op.query), {op.query_stride(), op.heads, low.rows()});
  const AttentionInputs inputs = {
      op, shelf, ranges, graph.add(prepare(op, graph.slice(heads, 0, 0, size), op.query_norm, low)),
      low.shared("mask", &shelf, static_cast<std::size_t>(op.reach), op.first_key,
                 [&] { return make_mask(op, shelf, ranges.slots(), low); })};
  Node mixed = ranges.codes.count > 0
                   ? attend_to_codes(inputs, low)
                   : flash_attention(graph, inputs.queries, inputs.rows(graph, Side::kKeys),
                                     inputs.rows(graph, Side::kValues), inputs.mask, op.scale);
  mixed = hadamard(op, mixed, Side::kValues, low);
  if (op.gated) {
    mixed = low.gated(mixed, graph.slice(heads, 0, size, size), Activation::kSigmoid);
  }
  low.set(op.output, mixed);
}

}  // namespace cairn::gpu
