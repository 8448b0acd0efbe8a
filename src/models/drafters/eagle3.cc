#include <cstdint>
#include <vector>

#include "base/error.h"
#include "models/drafters/attachment.h"
#include "models/feed_forward.h"

namespace cairn {
namespace {

// Its checkpoints seldom say, and mean the authors' low, middle and high layers.
std::vector<std::int64_t> target_layers(const Attachment& attachment) {
  const Metadata& metadata = attachment.file().metadata();
  const auto layers = static_cast<std::int64_t>(attachment.target().layers);
  return metadata.contains("eagle3.target_layers")
             ? metadata.integers("eagle3.target_layers")
             : std::vector{std::int64_t{2}, layers / 2, layers - 3};
}

// Returns what attention reads. Its second half stays in `normed_state`.
Value add_input(Recorder& recorder, const Tensor& table, Value state_before, Value normed_state) {
  const Value embedded = recorder.value("embedded", recorder.width());
  recorder.add(op::Embed{&table, embedded});
  recorder.add_norm(in_layer(0, "attn_norm"), embedded, embedded);
  recorder.add_norm(in_layer(0, "attn_norm_2"), state_before, normed_state);
  return add_joined(recorder, embedded, normed_state);
}

}  // namespace

// One Llama layer over a token and a blend of the target's states before it. Its authors put that
// pair at the state's position, and Cairn at the token's: RoPE sees only distances, so all that
// changes is that position 0 holds no pair.
void record_eagle3(Attachment& attachment) {
  ModelReader& reader = attachment.reader();
  const Metadata& metadata = attachment.file().metadata();
  Recorder& follow = attachment.follow();
  Recorder& draft = attachment.draft();
  attachment.expect_target_width(reader.size("target_hidden_size", draft.width()));
  if (const std::size_t layers = reader.size("block_count"); layers != 1) {
    fail(ErrorCode::kUnsupported, "{} is an EAGLE3 drafter of {} layers; use one of one layer",
         attachment.file().path().string(), layers);
  }
  const Tensor& table = attachment.embedding("token_embd.weight");

  const Value taps = attachment.tap_layers(target_layers(attachment));
  if (metadata.boolean("eagle3.norm_before_fc", false)) {
    follow.add_norm("enc.output_norm", taps, taps);
  }
  const Value before = attachment.add_delay(follow.add_linear("fc", taps, follow.residual()));
  op::Attention attention = attachment.add_cached_layer(0, {.pairing = Rope::Pairing::kAdjacent},
                                                        add_input(follow, table, before, before));
  attention.first_key = 1;

  const Value recalled = attachment.add_recall();
  const Value normed = draft.value("normed", draft.width());
  const Value input = add_input(draft, table, recalled, normed);
  const Value kept = metadata.boolean("eagle3.norm_before_residual", false) ? normed : recalled;
  draft.add(op::Copy{kept, 0, draft.residual(), 0, draft.width()});
  draft.program().layer_starts.push_back(draft.program().ops.size());
  add_attention_inputs(draft, 0, attention, input);
  draft.add(attention);
  draft.add(op::KeepOutputs{{draft.residual(), attention.output}});
  add_attention_output(draft, 0, attention.output);
  add_feed_forward(draft, 0);
  draft.program().features = draft.residual();
  attachment.add_head("output.weight", draft.add_norm("output_norm"));
}

}  // namespace cairn
