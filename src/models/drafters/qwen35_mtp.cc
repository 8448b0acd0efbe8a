#include "models/architectures.h"
#include "models/drafters/attachment.h"

namespace cairn {
namespace {

// Fills the residual stream, and returns what attention reads of it.
Value add_input(Recorder& recorder, std::size_t layer, const Tensor& table, Value state_before) {
  const Value embedded = recorder.value("embedded", recorder.width());
  recorder.add(op::Embed{&table, embedded});
  recorder.add_norm(in_layer(layer, "nextn.enorm"), embedded, embedded);
  recorder.add_norm(in_layer(layer, "nextn.hnorm"), state_before, state_before);
  recorder.add_linear(in_layer(layer, "nextn.eh_proj"),
                      add_joined(recorder, embedded, state_before), recorder.residual());
  return recorder.add_norm(in_layer(layer, "attn_norm"));
}

}  // namespace

// One more attention layer, whose input joins a token with the trunk's final state before it.
void record_qwen35_mtp(Attachment& attachment) {
  ModelReader& reader = attachment.reader();
  Recorder& draft = attachment.draft();
  const std::size_t layer = read_mtp_layer(attachment);
  const Tensor& table = attachment.embedding(in_layer(layer, "nextn.embed_tokens.weight"));

  const Value before = attachment.add_delay(attachment.tap_final_state());
  const op::Attention attention = attachment.add_cached_layer(
      layer, kQwen35Attention, add_input(attachment.follow(), layer, table, before));

  const Value input = add_input(draft, layer, table, attachment.add_recall());
  draft.program().layer_starts.push_back(draft.program().ops.size());
  add_attention_inputs(draft, layer, attention, input);
  draft.add(attention);
  draft.add(op::KeepOutputs{{draft.residual(), attention.output}});
  add_attention_output(draft, layer, attention.output);
  if (draft.has(layer, "ffn_gate_inp.weight")) {
    add_experts(draft, layer, "post_attention_norm");
  } else {
    add_feed_forward(draft, layer, "post_attention_norm");
  }
  const std::string norm = in_layer(layer, "nextn.shared_head_norm");
  const Value state = draft.add_norm(reader.has(norm + ".weight") ? norm : "output_norm");
  draft.program().features = state;
  const std::string head = in_layer(layer, "nextn.shared_head_head.weight");
  attachment.add_head(reader.has("d2t") && !reader.has(head) ? "output.weight" : head, state);
}

}  // namespace cairn
