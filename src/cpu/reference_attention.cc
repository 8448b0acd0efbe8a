#include "cpu/reference_attention.h"

#include <algorithm>

#include "base/error.h"

namespace cairn::reference {
namespace {

void rotate(Head values, const Rope& rope, std::size_t position) {
  const std::size_t pairs = rope.frequencies.size();
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    double& x = values[adjacent ? 2 * pair : pair];
    double& y = values[adjacent ? 2 * pair + 1 : pairs + pair];
    const double angle = static_cast<double>(position) * rope.frequencies[pair];
    const double turned_x = x * std::cos(angle) - y * std::sin(angle);
    y = (x * std::sin(angle) + y * std::cos(angle)) * rope.magnitude;
    x = turned_x * rope.magnitude;
  }
}

void store_value(double value, const Tile& tile, std::size_t row, std::size_t column) {
  ensure(tile.type == CacheType::kF16, "the reference runs on an F16 cache");
  reinterpret_cast<std::uint16_t*>(tile.data)[tile.float_index(row, column)] =
      to_finite_f16(static_cast<float>(value));
}

struct TokenAttention {
  const op::Attention& op;
  const Rope& rope;
  const CacheLayout& layout;
  const Step::Span& span;
  std::size_t position;

  HeadPage page_of(std::size_t key, std::size_t kv_head) const {
    const PageKind kind = layout.group_of(op.kv_layer).records();
    return layout.head(kind, span.page(kind, key / kPageTokens), op.kv_layer, kv_head);
  }

  void prepare(Head head, const std::optional<Norm>& norm) const {
    if (norm) {
      normalize(head, *norm);
    }
    rotate(head, rope, position);
  }

  void store(std::size_t kv_head, Head key, Head value) const {
    prepare(key, op.key_norm);
    if (op.value_norm) {
      normalize(value, *op.value_norm);
    }
    const HeadPage page = page_of(position, kv_head);
    for (std::size_t channel = 0; channel < key.size(); ++channel) {
      store_value(key[channel], page.keys, channel, position % kPageTokens);
      store_value(value[channel], page.values, position % kPageTokens, channel);
    }
  }

  std::vector<std::size_t> visible_keys() const {
    std::vector<std::size_t> keys;
    const std::size_t end = op.reach == op::Attention::Reach::kPast ? position : position + 1;
    for (std::size_t key = op.first_key; key < end; ++key) {
      if (op.kv.window == 0 || position - key < op.kv.window) {
        keys.push_back(key);
      }
    }
    return keys;
  }

  void read(std::size_t kv_head, Head query, Head output) const {
    const std::size_t size = output.size();
    prepare(query.first(size), op.query_norm);
    std::ranges::fill(output, 0);
    const std::vector<std::size_t> keys = visible_keys();
    if (keys.empty()) {
      return;
    }
    Row scores(keys.size());
    for (std::size_t index = 0; index < keys.size(); ++index) {
      const Tile tile = page_of(keys[index], kv_head).keys;
      for (std::size_t channel = 0; channel < size; ++channel) {
        scores[index] +=
            op.scale * query[channel] * tile.decode(keys[index] % kPageTokens, channel);
      }
    }
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (std::size_t index = 0; index < keys.size(); ++index) {
      const double weight = std::exp(scores[index] - largest);
      const Tile tile = page_of(keys[index], kv_head).values;
      total += weight;
      for (std::size_t channel = 0; channel < size; ++channel) {
        output[channel] += weight * tile.decode(keys[index] % kPageTokens, channel);
      }
    }
    for (std::size_t channel = 0; channel < size; ++channel) {
      output[channel] *= (op.gated ? sigmoid(query[size + channel]) : 1) / total;
    }
  }
};

}  // namespace

void attend(const op::Attention& op, const Program& program, const CacheLayout& layout,
            const Step::Span& span, std::size_t position, std::span<Row> values) {
  using enum op::Attention::Reach;
  if (op.reach == kSpan) {
    fail(ErrorCode::kUnsupported, "the reference cannot attend to later tokens");
  }
  const TokenAttention token{op, program.ropes[op.rope], layout, span,
                             op.reach == kPast ? span.first_position : position};
  const std::size_t size = op.kv.head_size;
  for (std::size_t head = 0; head < op.kv.heads && op.stores(); ++head) {
    // Copies, since the two may be one value.
    Row key = values[op.key.index];
    Row value = values[op.value.index];
    token.store(head, head_of(key, head, size), head_of(value, head, size));
  }
  for (std::size_t head = 0; head < op.heads && op.reads(); ++head) {
    token.read(head / (op.heads / op.kv.heads),
               head_of(values[op.query.index], head, op.query_stride()),
               head_of(values[op.output.index], head, size));
  }
}

}  // namespace cairn::reference
