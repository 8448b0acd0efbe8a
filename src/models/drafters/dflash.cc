#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/drafters/attachment.h"
#include "models/feed_forward.h"

namespace cairn {
namespace {

constexpr std::size_t kUsualBlockSize = 16;

// A block between its norm and the residual stream. DFlash2 filters its input and its result along
// the slots, with kernels that depend on that input.
class Sublayer {
 public:
  Sublayer(Recorder& recorder, std::string name)
      : recorder_(&recorder),
        name_(std::move(name)),
        filters_(recorder.reader().has(name_ + "_conv_base")) {}

  Value add_input() {
    const Value normed = recorder_->add_norm(name_ + "_norm");
    if (!filters_) {
      return normed;
    }
    ModelReader& reader = recorder_->reader();
    const std::size_t width = recorder_->width();
    filter_.taps = reader.size("conv_kernel_size");
    filter_.group_size = reader.size("conv_group_size");
    if (width % filter_.group_size != 0) {
      reader.reject(fmt::format("its {} channels are no whole number of groups of {}", width,
                                filter_.group_size));
    }
    bases_ = decode_tensor(reader.matrices(name_ + "_conv_base", width, filter_.taps, 2));
    filter_.dynamic =
        recorder_->add_linear(name_ + "_conv_proj", normed,
                              recorder_->value("kernels", bases_.size() / filter_.group_size));
    return add_filter(normed, 0);
  }

  void add_output(const std::string& projection, Value input) {
    if (!filters_) {
      recorder_->add_to_residual(projection, input);
      return;
    }
    const Value result =
        recorder_->add_linear(projection, input, recorder_->value("result", recorder_->width()));
    recorder_->add(op::Add{add_filter(result, 1), recorder_->residual()});
  }

 private:
  Value add_filter(Value input, std::size_t which) {
    const std::size_t size = bases_.size() / 2;
    const auto base = std::span(bases_).subspan(which * size, size);
    filter_.input = input;
    filter_.offset = which * size / filter_.group_size;
    filter_.base.assign(base.begin(), base.end());
    filter_.output = recorder_->value("filtered", recorder_->width());
    recorder_->add(filter_);
    return filter_.output;
  }

  Recorder* recorder_;
  std::string name_;
  bool filters_;
  op::SpanConvolution filter_;
  std::vector<float> bases_;
};

void add_layer(Attachment& attachment, std::size_t layer, Value context) {
  Recorder& draft = attachment.draft();
  const std::size_t window = draft.reader().window(layer, 1);
  op::Attention attention =
      attachment.add_cached_layer(layer, {.head_norms = true}, context, window);
  // Unless a drafter says otherwise, its authors make only the window layers causal.
  if (!attachment.file().metadata().boolean("dflash.attention.causal", window > 0)) {
    attention.reach = op::Attention::Reach::kSpan;
  }

  draft.program().layer_starts.push_back(draft.program().ops.size());
  Sublayer mixer(draft, in_layer(layer, "attn"));
  add_attention_inputs(draft, layer, attention, mixer.add_input());
  draft.add(attention);
  mixer.add_output(in_layer(layer, "attn_output"), attention.output);
  Sublayer network(draft, in_layer(layer, "ffn"));
  network.add_output(in_layer(layer, "ffn_down"), add_hidden(draft, layer, network.add_input()));
}

DraftBlock read_block(Attachment& attachment) {
  const Metadata& metadata = attachment.file().metadata();
  DraftBlock block;
  block.size = attachment.reader().size("block_size", kUsualBlockSize);
  block.anchor_drafts = metadata.boolean("dflash.sample_from_anchor",
                                         attachment.attached().kind == DrafterKind::kDspark);
  if (block.most_drafts() == 0) {
    attachment.reader().reject("its block_size of 1 leaves no slot for a draft");
  }
  const std::int64_t mask = metadata.integer("tokenizer.ggml.mask_token_id");
  if (mask < 0 || std::cmp_greater_equal(mask, attachment.target().vocabulary_size)) {
    attachment.refuse(fmt::format("its mask is token {}, and the model's vocabulary has {}", mask,
                                  attachment.target().vocabulary_size));
  }
  block.mask = static_cast<Token>(mask);
  return block;
}

DraftSelector add_selector(Attachment& attachment, Value state) {
  Recorder& draft = attachment.draft();
  const std::size_t rank = draft.reader().size("selector_rank");
  draft.program().features =
      draft.add_linear("selector_hidden", state, draft.value("selector", rank));
  return {draft.reader().size("selector_top_k"),
          &attachment.read_token_table("selector_predecessor.weight", rank),
          &attachment.read_token_table("selector_successor.weight", rank)};
}

MarkovHead add_markov_head(Attachment& attachment, Value state) {
  ModelReader& reader = attachment.reader();
  Program& slots = attachment.draft().program();
  slots.features = state;

  Program side;
  side.width = reader.tensor("markov_w1.weight").columns();
  Recorder recorder(side, reader);
  const Value memory = recorder.value("memory", side.width);
  recorder.add(op::Embed{&attachment.read_token_table("markov_w1.weight", side.width), memory});
  recorder.add(op::KeepOutputs{{memory}});
  side.features = memory;
  side.logits =
      recorder.add_linear("markov_w2", memory, recorder.value("logits", slots.logit_count()));

  MarkovHead head;
  if (reader.has("conf_proj.weight")) {
    // Some heads weigh only the slot.
    const std::size_t both = slots.width + side.width;
    const bool slot_only = reader.tensor("conf_proj.weight").columns() == slots.width;
    head.confidence = reader.vector("conf_proj.weight", slot_only ? slots.width : both);
    head.confidence.resize(both);
  }
  if (reader.has("conf_proj.bias")) {
    head.confidence_bias = reader.vector("conf_proj.bias", 1).front();
  }
  head.side = attachment.add_side(std::move(side));
  return head;
}

}  // namespace

// DFlash, DFlash2 and DSpark: Qwen3 layers over a block of masks. Each layer's cache is made from
// one blend of the target's states, which passes through none of the layers.
void record_dflash(Attachment& attachment) {
  ModelReader& reader = attachment.reader();
  Recorder& follow = attachment.follow();
  Recorder& draft = attachment.draft();
  attachment.expect_target_width(reader.size("target_hidden_size", draft.width()));
  const Tensor& table = attachment.embedding("token_embd.weight");
  DraftBlock block = read_block(attachment);

  const Value taps =
      attachment.tap_layers(attachment.file().metadata().integers("dflash.target_layers"));
  follow.add_linear("fc", taps, follow.residual());
  const Value context = follow.add_norm("enc.output_norm");

  draft.add(op::Embed{&table, draft.residual(),
                      static_cast<float>(reader.positive("embedding_scale", 1))});
  for (std::size_t layer = 0; layer < reader.size("block_count"); ++layer) {
    add_layer(attachment, layer, context);
  }
  draft.add(op::KeepOutputs{{draft.residual()}});
  const Value state = draft.add_norm("output_norm");
  attachment.add_head("output.weight", state);
  const Value logits = draft.program().logits;
  if (const double scale = reader.positive("logit_scale", 1); scale != 1) {
    draft.add(op::Add{logits, logits, static_cast<float>(scale / 2)});
  }
  draft.add_soft_cap(logits);

  if (attachment.attached().kind == DrafterKind::kDspark) {
    block.markov = add_markov_head(attachment, state);
  } else if (reader.has("selector_hidden.weight")) {
    block.selector = add_selector(attachment, state);
  }
  attachment.attached().block = std::move(block);
}

}  // namespace cairn
