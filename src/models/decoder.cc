#include "models/decoder.h"

#include <algorithm>
#include <optional>
#include <variant>

#include "base/error.h"
#include "models/rope.h"

namespace cairn {
namespace {

constexpr const char* kEmbedding = "token_embd.weight";

std::optional<Value> output_if_keeping_state(const Op& any) {
  if (const auto* attention = std::get_if<op::Attention>(&any)) {
    return attention->stores() ? std::optional(attention->output) : std::nullopt;
  }
  if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
    return net->output;
  }
  return std::nullopt;
}

}  // namespace

Decoder::Decoder(Program& program, ModelReader& reader, const RopeOverrides& rope)
    : Recorder(program, reader, rope), carried_{residual()} {
  // Blocks that draft later tokens are counted with the layers, but logits do not need them.
  const std::size_t blocks = reader.size("block_count");
  const std::size_t drafting = reader.count("nextn_predict_layers");
  if (drafting >= blocks || !has_layer(reader, blocks - drafting - 1)) {
    reader.reject(fmt::format("it lacks the {} blocks that its settings name", blocks));
  }
  program.layers = blocks - drafting;
  for (std::size_t block = layers(); block < blocks && has_layer(reader, block); ++block) {
    reader.skip(in_layer(block, ""));
  }
  program.architecture = reader.architecture();
  program.width = width();
  program.vocabulary_size = reader.tensor(kEmbedding).rows();
}

void Decoder::add_embedding(float scale) {
  add(op::Embed{&reader().matrix(kEmbedding, width(), program().vocabulary_size), residual(),
                scale});
}

void Decoder::add_layers(const std::function<void(std::size_t)>& add_blocks) {
  for (std::size_t layer = 0; layer < layers(); ++layer) {
    program().layer_starts.push_back(program().ops.size());
    add_blocks(layer);
  }
}

// Past the last op that keeps state, a row matters only for its own logits. A prompt thus skips the
// layers that share an earlier one's cache.
void Decoder::add_keep_outputs() {
  std::vector<Op>& ops = program().ops;
  for (auto last = ops.rbegin(); last != ops.rend(); ++last) {
    if (const std::optional<Value> mixed = output_if_keeping_state(*last)) {
      carry(*mixed);
      const auto place = static_cast<std::size_t>(ops.rend() - last);
      ops.emplace(last.base(), op::KeepOutputs{carried_});
      for (std::size_t& start : program().layer_starts) {
        start += start >= place ? 1 : 0;
      }
      return;
    }
  }
}

void Decoder::finish() {
  add_keep_outputs();
  const char* head = reader().has("output.weight") ? "output" : "token_embd";
  const Value input = final_state_ ? *final_state_ : add_norm("output_norm");
  program().logits = add_linear(head, input, value("logits", program().vocabulary_size));
  add_soft_cap(program().logits);
  program().trained_context = std::max(read_trained_context(reader()), context());
  reader().check_all_used();
}

}  // namespace cairn
