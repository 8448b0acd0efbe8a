#include "models/indexer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/rope.h"
#include "weights/flash_next_limits.h"

namespace cairn {
namespace {

static_assert(kPageTokens % kLongestIndexBlock == 0, "no block crosses a page");

// The op that keeps a block's key, which is the normed mean of its tokens' keys.
op::SelectBlocks add_block_keys(Recorder& recorder, std::size_t layer, Value input,
                                const IndexerState& state, std::size_t rope) {
  const std::size_t size = state.shape.head_size;
  const std::size_t tokens = state.shape.block_tokens;
  check_rope_fits(recorder.reader(), 2 * recorder.program().ropes[rope].frequencies.size(), size);
  const Value keys = recorder.add_linear(in_layer(layer, "indexer.k_proj"), input,
                                         recorder.value("index keys", size));
  op::SelectBlocks select;
  select.key = recorder.value("block key", size);
  select.shape = state.shape;
  select.index_layer = state.index_layer;
  select.rope = rope;
  std::vector<float> mean(tokens * size, 1 / static_cast<float>(tokens));
  recorder.add(
      op::CausalConvolution{keys, select.key, tokens, 1, std::move(mean), state.recurrent_layer});
  recorder.add_norm(in_layer(layer, "indexer.k_norm"), select.key, select.key);
  return select;
}

}  // namespace

std::size_t read_block_tokens(const ModelReader& reader) {
  // Layers without an indexer have 0.
  std::vector<std::uint64_t> ratios = reader.numbers("attention.compress_ratios");
  std::erase(ratios, 0);
  if (ratios.empty() || std::ranges::min(ratios) != std::ranges::max(ratios) ||
      kLongestIndexBlock % ratios.front() != 0) {
    reader.reject(fmt::format("its attention.compress_ratios are not all one divisor of {}",
                              kLongestIndexBlock));
  }
  return ratios.front();
}

IndexerState add_indexer_state(Recorder& recorder, bool drafts) {
  const ModelReader& reader = recorder.reader();
  StateShape& state = recorder.program().state;
  const IndexShape shape{reader.size("attention.indexer.key_length"), read_block_tokens(reader),
                         drafts};
  state.index_layers.push_back(shape);
  state.recurrent_floats.push_back((shape.block_tokens - 1) * shape.head_size);
  return {shape, state.index_layers.size() - 1, state.recurrent_floats.size() - 1};
}

void add_index_keys(Recorder& recorder, std::size_t layer, Value input, const IndexerState& state,
                    std::size_t rope) {
  recorder.add(add_block_keys(recorder, layer, input, state, rope));
}

void add_indexer(Recorder& recorder, std::size_t layer, Value input, const IndexerState& state,
                 op::Attention& attention) {
  const ModelReader& reader = recorder.reader();
  const std::size_t heads = reader.size("attention.indexer.head_count");
  const std::size_t size = state.shape.head_size;
  const std::size_t budget = reader.size("attention.indexer.top_k");
  if (budget % state.shape.block_tokens != 0 || budget > kMostSelectedTokens) {
    reader.reject(fmt::format("its attention.indexer.top_k is {}", budget));
  }
  // The queries come first, so that a device runs both projections before the host takes over.
  const Value query = recorder.add_linear(in_layer(layer, "indexer.q_proj"), input,
                                          recorder.value("index query", heads * size));
  recorder.add(
      op::RmsNorm{query, recorder.read_norm(in_layer(layer, "indexer.q_norm"), size), query});
  op::SelectBlocks select = add_block_keys(recorder, layer, input, state, attention.rope);
  select.query = query;
  select.heads = heads;
  select.count = budget / state.shape.block_tokens;
  select.output = recorder.value("blocks", select.count + 1);
  recorder.add(select);
  attention.blocks = select.output;
  attention.block_tokens = state.shape.block_tokens;
}

}  // namespace cairn
