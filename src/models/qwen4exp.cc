#include "models/architectures.h"
#include "models/indexer.h"
#include "models/ngram_embedding.h"
#include "models/residual_streams.h"

namespace cairn {
namespace {

// Returns what attn_output takes.
Value add_sparse_attention(Recorder& recorder, std::size_t layer, Value input) {
  op::Attention attention = read_attention(recorder, layer, kQwen35Attention);
  std::vector<KvShape>& stored = recorder.program().state.kv_layers;
  attention.kv_layer = stored.size();
  stored.push_back(attention.kv);
  add_attention_inputs(recorder, layer, attention, input);
  add_indexer(recorder, layer, input, add_indexer_state(recorder), attention);
  recorder.add(attention);
  return attention.output;
}

}  // namespace

// Qwen3.8-Flash-Next: Qwen3.5 with experts, whose attention is sparse, whose norms give way to
// several residual streams, and which embeds n-grams before one layer.
void record_qwen4exp(Decoder& decoder) {
  ResidualStreams streams(decoder);
  const std::optional<std::size_t> ngram_layer = read_ngram_layer(decoder.reader());
  decoder.program().streams = streams.value();
  decoder.carry(streams.value());
  decoder.carry(streams.gates());
  decoder.add_embedding();
  for (std::size_t stream = 0; stream < streams.count(); ++stream) {
    streams.set_stream(stream);
  }
  decoder.add_layers([&](std::size_t layer) {
    if (layer == ngram_layer) {
      add_ngram_embedding(decoder, streams, layer);
    }
    const Value input = streams.read_for_block(in_layer(layer, "hc_attn"));
    const bool is_recurrent = decoder.has(layer, "ssm_a");
    const Value mixed = is_recurrent
                            ? add_delta_net_heads(decoder, layer, input, Activation::kSigmoid)
                            : add_sparse_attention(decoder, layer, input);
    decoder.add_linear(in_layer(layer, is_recurrent ? "ssm_out" : "attn_output"), mixed,
                       decoder.residual());
    streams.add_block_result();
    streams.add_experts(layer);
  });
  decoder.end_with(streams.read("output_hc"));
}

}  // namespace cairn
