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
  const Row& blocks;  // In sparse attention.

  bool is_selected(std::size_t key) const {
    return !op.is_sparse() || std::ranges::count(blocks, key / op.block_tokens) > 0;
  }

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
      if ((op.kv.window == 0 || position - key < op.kv.window) && is_selected(key)) {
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
  const TokenAttention token{op,
                             program.ropes[op.rope],
                             layout,
                             span,
                             op.reach == kPast ? span.first_position : position,
                             values[op.blocks.index]};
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

void select_blocks(const op::SelectBlocks& op, const Program& program, const CacheLayout& layout,
                   const Step::Span& span, std::size_t position, std::span<Row> values) {
  const Rope& rope = program.ropes[op.rope];
  const std::size_t block_tokens = op.shape.block_tokens;
  const std::size_t page_blocks = kPageTokens / block_tokens;
  const auto keys_of = [&](std::size_t block) {
    return layout.index_keys(span.page(layout.index_kind(op.index_layer), block / page_blocks),
                             op.index_layer);
  };
  const std::size_t whole = (position + 1) / block_tokens;
  if ((position + 1) % block_tokens == 0) {
    Row& key = values[op.key.index];
    rotate(key, rope, (whole - 1) * block_tokens);
    for (std::size_t channel = 0; channel < key.size(); ++channel) {
      store_value(key[channel], keys_of(whole - 1), channel, (whole - 1) % page_blocks);
    }
  }
  if (op.heads == 0) {
    return;
  }
  Row scores(whole);
  for (std::size_t head = 0; head < op.heads; ++head) {
    const Head query = head_of(values[op.query.index], head, op.shape.head_size);
    rotate(query, rope, position);
    for (std::size_t block = 0; block < whole; ++block) {
      double product = 0;
      for (std::size_t channel = 0; channel < query.size(); ++channel) {
        product += query[channel] * keys_of(block).decode(block % page_blocks, channel);
      }
      scores[block] += std::max(product, 0.0);
    }
  }
  Row chosen(whole);
  std::iota(chosen.begin(), chosen.end(), 0);
  std::ranges::stable_sort(chosen, {},
                           [&](double block) { return -scores[static_cast<std::size_t>(block)]; });
  chosen.resize(std::min(whole, op.count));
  chosen.push_back(static_cast<double>(whole));
  chosen.resize(op.count + 1, INFINITY);
  std::ranges::sort(chosen);
  values[op.output.index] = chosen;
}

}  // namespace cairn::reference
