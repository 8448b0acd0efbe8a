#include "base/error.h"
#include "models/architectures.h"
#include "models/drafters/attachment.h"
#include "models/indexer.h"
#include "models/residual_streams.h"

namespace cairn {
namespace {

// Fills each stream from the token and from that stream of the token before. Returns what
// attention reads of them.
Value add_stream_inputs(Recorder& recorder, ResidualStreams& streams, std::size_t layer,
                        const Tensor& table, Value before) {
  const std::size_t width = recorder.width();
  const Value embedded = recorder.value("embedded", width);
  const Value joined = recorder.value("joined", 2 * width);
  recorder.add(op::Embed{&table, embedded});
  recorder.add_norm(in_layer(layer, "nextn.enorm"), embedded, embedded);
  recorder.add(op::Copy{embedded, 0, joined, 0, width});
  // One norm over all the streams, as in vLLM and SGLang. llama.cpp has one for each.
  recorder.add_norm(in_layer(layer, "nextn.hnorm"), before, before);
  for (std::size_t stream = 0; stream < streams.count(); ++stream) {
    recorder.add(op::Copy{before, stream * width, joined, width, width});
    recorder.add_linear(in_layer(layer, "nextn.eh_proj"), joined, recorder.residual());
    streams.set_stream(stream);
  }
  return streams.read_for_block(in_layer(layer, "hc_attn"));
}

}  // namespace

// One more layer of sparse attention, which reads the trunk's streams before their last mix.
void record_qwen4exp_mtp(Attachment& attachment) {
  const std::size_t layer = read_mtp_layer(attachment);
  const Tensor& table = attachment.embedding(in_layer(layer, "nextn.embed_tokens.weight"));
  Recorder& follow = attachment.follow();
  Recorder& draft = attachment.draft();
  ResidualStreams followed(follow);
  ResidualStreams streams(draft);
  const Value tapped = attachment.tap_final_streams();
  if (follow.width(tapped) != draft.width(streams.value())) {
    attachment.refuse(fmt::format("it needs {} residual streams", streams.count()));
  }
  const Value before = attachment.add_delay(tapped);
  const Value input = add_stream_inputs(draft, streams, layer, table, attachment.add_recall());

  const Value stored = add_stream_inputs(follow, followed, layer, table, before);
  const IndexerState indexer = add_indexer_state(follow, /*drafts=*/true);
  op::Attention attention =
      attachment.add_cached_layer(layer, kQwen35Attention, stored, 0, indexer.shape.block_tokens);
  add_index_keys(follow, layer, stored, indexer,
                 follow.rope(kQwen35Attention.pairing, attention.kv.head_size));

  draft.program().layer_starts.push_back(draft.program().ops.size());
  add_attention_inputs(draft, layer, attention, input);
  add_indexer(draft, layer, input, indexer, attention);
  draft.add(attention);
  draft.add(op::KeepOutputs{{streams.value(), streams.gates(), attention.output}});
  draft.add_linear(in_layer(layer, "attn_output"), attention.output, draft.residual());
  streams.add_block_result();
  streams.add_experts(layer);
  draft.program().features = streams.value();
  attachment.add_head(in_layer(layer, "nextn.shared_head_head.weight"),
                      streams.read(in_layer(layer, "nextn.hc_head")));
}

}  // namespace cairn
