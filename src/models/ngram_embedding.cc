#include "models/ngram_embedding.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "weights/flash_next_limits.h"

namespace cairn {
namespace {

op::EmbedNgrams read_lookup(Recorder& recorder) {
  ModelReader& reader = recorder.reader();
  const std::size_t longest = reader.size("ple.ngram_size");
  const std::size_t per_length = reader.size("ple.heads_per_ngram");
  const std::size_t heads = (longest - 1) * per_length;
  const std::vector<std::uint64_t> offsets = reader.numbers("ple.head_offsets");
  const std::vector<std::uint64_t> sizes = reader.numbers("ple.head_vocab_sizes");
  op::EmbedNgrams lookup;
  lookup.multipliers = reader.numbers("ple.layer_multipliers");
  if (heads == 0 || longest > kLongestNgram || lookup.multipliers.size() < longest ||
      std::min(offsets.size(), sizes.size()) < heads) {
    reader.reject("the sizes of its n-gram heads do not agree");
  }
  lookup.multipliers.resize(longest);
  constexpr const char* kTable = "per_layer_token_embd.weight";
  const std::size_t rows = reader.tensor(kTable).rows();
  lookup.table = &reader.matrix(kTable, reader.size("embedding_length_per_layer_input"), rows);
  for (std::size_t head = 0; head < heads; ++head) {
    if (sizes[head] == 0 || offsets[head] + sizes[head] > rows) {
      reader.reject(fmt::format("n-gram head {} lies outside tensor {}", head, kTable));
    }
    lookup.heads.push_back({2 + head / per_length, offsets[head], sizes[head]});
  }
  lookup.boundary = static_cast<Token>(reader.count("ple.eos_token_id"));
  lookup.output = recorder.value("n-grams", heads * lookup.table->columns());
  return lookup;
}

}  // namespace

std::optional<std::size_t> read_ngram_layer(const ModelReader& reader) {
  const std::vector<std::uint64_t> layers = reader.numbers("ple.layers");
  if (layers.size() > 1) {
    reader.reject("its ple.layers name several layers, and it has one table");
  }
  return layers.empty() ? std::nullopt : std::optional<std::size_t>(layers.front());
}

// Each stream takes as much of the n-grams' value as it matches their key for it.
void add_ngram_embedding(Recorder& recorder, ResidualStreams& streams, std::size_t layer) {
  const op::EmbedNgrams lookup = read_lookup(recorder);
  const auto name = [&](const char* part) { return in_layer(layer, part); };
  const std::size_t all = recorder.width(streams.value());
  const Value first = recorder.value("normed streams", all);
  const Value second = recorder.value("stream mix", all);
  const Value value = recorder.residual();
  recorder.add(lookup);
  recorder.add(op::Linear{lookup.output,
                          {recorder.read_projection(name("ple_key"), lookup.output, first),
                           recorder.read_projection(name("ple_value"), lookup.output, value)}});
  const Value key = streams.add_norm(name("ple_norm_key"), first, first);
  const Value query = streams.add_norm(name("ple_norm_query"), streams.value(), second);
  recorder.add(op::MatchStreams{key, query, streams.gates()});
  recorder.add(op::SpreadStreams{value, streams.gates(), 1, first, false});
  recorder.add(op::Add{first, streams.value()});

  op::CausalConvolution convolution;
  convolution.input = streams.add_norm(name("ple_norm_conv"), first, first);
  convolution.output = second;
  convolution.taps = recorder.reader().size("ple.conv_kernel");
  convolution.dilation = lookup.multipliers.size();
  convolution.weights = recorder.reader().taps(name("ple_conv1d.weight"), convolution.taps, all);
  std::vector<std::size_t>& states = recorder.program().state.recurrent_floats;
  convolution.recurrent_layer = states.size();
  states.push_back(convolution.past() * all);
  recorder.add(std::move(convolution));
  recorder.add(op::Gate{second, Activation::kSigmoid, second});  // SiLU
  recorder.add(op::Add{second, streams.value()});
}

}  // namespace cairn
