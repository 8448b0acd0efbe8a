#include "base/error.h"
#include "models/architectures.h"
#include "models/drafters/attachment.h"

namespace cairn {
namespace {

std::size_t layer_to_read(const Attachment& attachment, std::size_t window) {
  if (const std::optional<std::size_t> index = attachment.target().state.last_layer_with(window)) {
    return *index;
  }
  attachment.refuse(window > 0 ? fmt::format("the model has no layer with its window of {}", window)
                               : "the model has no layer without a window");
}

void add_layer(Attachment& attachment, std::size_t layer) {
  Recorder& draft = attachment.draft();
  AttentionStyle style = gemma4_attention(draft.reader(), layer);
  style.shared_layer = layer_to_read(attachment, style.window);
  op::Attention attention = read_attention(draft, layer, style);
  const KvShape& stored = attachment.target().state.kv_layers[attention.kv_layer];
  if (attention.kv.head_size != stored.head_size || attention.heads % stored.heads != 0) {
    attachment.refuse(fmt::format("its layer {} has {} heads of {}, and the model caches {} of {}",
                                  layer, attention.heads, attention.kv.head_size, stored.heads,
                                  stored.head_size));
  }
  attention.kv = stored;
  attention.reach = op::Attention::Reach::kPast;

  draft.program().layer_starts.push_back(draft.program().ops.size());
  add_attention_inputs(draft, layer, attention, draft.add_norm(in_layer(layer, "attn_norm")));
  draft.add(attention);
  add_attention_output(draft, layer, attention.output, style.post_norm);
  add_gemma_feed_forward(draft, layer, gemma4_output_scale(draft.reader(), layer));
}

}  // namespace

// A narrow Gemma 4 with no keys or values of its own. Every draft stands at the position of the
// last certain token, and reads the target's cache of the tokens before that.
void record_gemma4_assistant(Attachment& attachment) {
  ModelReader& reader = attachment.reader();
  Recorder& draft = attachment.draft();
  const std::size_t target_width = reader.size("embedding_length_out");
  attachment.expect_target_width(target_width);
  attachment.attached().attends_to_drafts = false;
  // These only prune the head, which is run whole.
  reader.skip("masked_embd_");

  attachment.add_delay(attachment.tap_final_state());

  op::Embed embed = attachment.target_embedding();
  embed.output = draft.value("embedded", target_width);
  draft.add(embed);
  draft.add_linear("nextn.pre_projection", add_joined(draft, embed.output, attachment.add_recall()),
                   draft.residual());
  for (std::size_t layer = 0; layer < reader.size("block_count"); ++layer) {
    add_layer(attachment, layer);
  }
  draft.add(op::KeepOutputs{{draft.residual()}});
  const Value state = draft.add_norm("output_norm");
  draft.program().features =
      draft.add_linear("nextn.post_projection", state, draft.value("next state", target_width));
  attachment.add_head(reader.has("output.weight") ? "output.weight" : "token_embd.weight", state);
}

}  // namespace cairn
