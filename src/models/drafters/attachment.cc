#include "models/drafters/attachment.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <variant>

#include "base/error.h"

namespace cairn {
namespace {

template <class Kind>
bool is(const Op& any) {
  return std::holds_alternative<Kind>(any);
}

std::vector<Op>::iterator op_at(Program& program, std::size_t index) {
  return program.ops.begin() + static_cast<std::ptrdiff_t>(index);
}

}  // namespace

Attachment::Attachment(Program target, const ModelFile& drafter, DrafterKind kind,
                       const RopeOverrides& rope)
    : target_(std::move(target)),
      file_(&drafter),
      reader_(drafter),
      follow_(target_, reader_, rope),
      draft_(side_, reader_, rope),
      target_ops_(target_.ops.size()) {
  side_.state = target_.state;
  side_.width = draft_.width();
  attached_.kind = kind;
}

void Attachment::refuse(std::string_view problem) const {
  fail(ErrorCode::kInvalidArgument,
       "the {} drafter in {} does not fit this model: {}; use one that was trained for it",
       drafter_name(attached_.kind), file_->path().string(), problem);
}

void Attachment::expect_target_width(std::size_t width) const {
  if (width != target_.width) {
    refuse(
        fmt::format("it needs a hidden size of {}, and the model's is {}", width, target_.width));
  }
}

const Tensor& Attachment::read_token_table(const std::string& name, std::size_t columns) {
  if (const std::size_t rows = reader_.tensor(name).rows(); rows != target_.vocabulary_size) {
    refuse(fmt::format("its {} has a vocabulary of {} tokens, and the model's has {}", name, rows,
                       target_.vocabulary_size));
  }
  return reader_.matrix(name, columns, target_.vocabulary_size);
}

const op::Embed& Attachment::target_embedding() const {
  return std::get<op::Embed>(target_.ops.front());
}

const Tensor& Attachment::embedding(const std::string& name) {
  if (reader_.has(name)) {
    return read_token_table(name, draft_.width());
  }
  expect_target_width(draft_.width());
  return *target_embedding().table;
}

std::size_t Attachment::head_op() const {
  std::size_t index = target_ops_ - 1;
  while (!is<op::Linear>(target_.ops[index])) {
    --index;
  }
  return index;
}

Value Attachment::tap_layers(const std::vector<std::int64_t>& layers) {
  if (layers.empty()) {
    reader_.reject("its target_layers are empty");
  }
  if (target_.streams) {
    refuse("it reads one residual stream, and the model has several");
  }
  const std::size_t width = target_.width;
  const Value joined = follow_.value("taps", layers.size() * width);
  for (const std::int64_t layer : layers) {
    if (layer < 0 || std::cmp_greater(layer, target_.layers)) {
      refuse(fmt::format("its target_layers include {}, and the model has {} layers", layer,
                         target_.layers));
    }
    const auto index = static_cast<std::size_t>(layer);
    const std::size_t before = index < target_.layers ? target_.layer_starts[index] : head_op();
    taps_.push_back({before, {target_embedding().output, 0, joined, taps_.size() * width, width}});
    follow_at_ = std::max(follow_at_, before);
  }
  return joined;
}

Value Attachment::tap_final_state() {
  follow_at_ = head_op();
  return std::get<op::Linear>(target_.ops[follow_at_]).input;
}

Value Attachment::tap_final_streams() {
  follow_at_ = head_op();
  return target_.streams.value_or(target_embedding().output);
}

Value Attachment::add_delay(Value state) {
  const Value before = follow_.value("state before", follow_.width(state));
  follow_.add(op::Delay{state, before, target_.state.recurrent_floats.size()});
  target_.state.recurrent_floats.push_back(follow_.width(state));
  return before;
}

Value Attachment::add_recall() {
  const std::vector<std::size_t>& kept = target_.state.recurrent_floats;
  const Value before = draft_.value("state before", kept.back());
  draft_.add(op::Recall{before, kept.size() - 1});
  return before;
}

op::Attention Attachment::add_cached_layer(std::size_t layer, const AttentionStyle& style,
                                           Value input, std::size_t window,
                                           std::size_t block_tokens) {
  const auto read = [&](Recorder& recorder) {
    op::Attention attention = read_attention(recorder, layer, style);
    attention.kv.window = window;
    attention.kv.drafts = true;
    attention.block_tokens = block_tokens;
    attention.kv_layer = target_.state.kv_layers.size();
    return attention;
  };
  op::Attention attention = read(draft_);
  op::Attention store = read(follow_);
  store.role = op::Attention::Role::kStore;
  store.query_norm.reset();
  add_attention_inputs(follow_, layer, store, input);
  follow_.add(store);
  target_.state.kv_layers.push_back(store.kv);
  return attention;
}

void Attachment::read_vocabulary() {
  for (const float token : reader_.vector("d2t", reader_.tensor("d2t").columns())) {
    if (token < 0 || token >= static_cast<float>(target_.vocabulary_size)) {
      refuse(fmt::format("its d2t names token {}, and the model's vocabulary has {}", token,
                         target_.vocabulary_size));
    }
    attached_.vocabulary.push_back(static_cast<Token>(token));
  }
}

void Attachment::add_head(const std::string& name, Value input) {
  const std::size_t width = draft_.width(input);
  const Tensor* head = nullptr;
  if (reader_.has("d2t")) {
    read_vocabulary();
    head = &reader_.matrix(name, width, attached_.vocabulary.size());
  } else if (reader_.has(name)) {
    head = &read_token_table(name, width);
  } else {
    expect_target_width(width);
    head = std::get<op::Linear>(target_.ops[head_op()]).projections.front().weight;
  }
  side_.logits = draft_.value("logits", head->rows());
  draft_.add(op::Linear{input, {{head, {}, side_.logits}}});
}

std::size_t Attachment::add_side(Program side) {
  side.architecture = reader_.architecture();
  side.layers = side.layer_starts.size();
  side.vocabulary_size = target_.vocabulary_size;
  side.trained_context = target_.trained_context;
  side.state = target_.state;
  target_.sides.push_back(std::move(side));
  return target_.sides.size() - 1;
}

void Attachment::shift_layer_starts(std::size_t first_op, std::size_t count) {
  for (std::size_t& start : target_.layer_starts) {
    start += start >= first_op ? count : 0;
  }
}

// A tap needs every row, so KeepOutputs moves to just after the last one if it came before.
void Attachment::keep_rows_for_taps() {
  const auto keep = std::ranges::find_if(target_.ops, is<op::KeepOutputs>);
  const auto old_place = static_cast<std::size_t>(keep - target_.ops.begin());
  if (old_place >= follow_at_) {
    return;
  }
  if (follow_at_ == head_op()) {
    *keep = op::KeepOutputs{{std::get<op::Linear>(target_.ops[follow_at_]).input}};
  }
  std::rotate(keep, keep + 1, op_at(target_, follow_at_));
  for (std::size_t& start : target_.layer_starts) {
    start -= start > old_place && start < follow_at_ ? 1 : 0;
  }
  for (Tap& tap : taps_) {
    tap.before_op -= tap.before_op > old_place ? 1 : 0;
  }
  --follow_at_;
}

Program Attachment::finish() {
  reader_.check_all_used();
  attached_.side = add_side(std::move(side_));

  keep_rows_for_taps();
  std::rotate(op_at(target_, follow_at_), op_at(target_, target_ops_), target_.ops.end());
  shift_layer_starts(follow_at_, target_.ops.size() - target_ops_);
  std::ranges::sort(taps_, std::greater(), &Tap::before_op);
  for (const Tap& tap : taps_) {
    target_.ops.emplace(op_at(target_, tap.before_op), tap.copy);
    shift_layer_starts(tap.before_op, 1);
  }
  return std::move(target_);
}

std::size_t read_mtp_layer(Attachment& attachment) {
  ModelReader& reader = attachment.reader();
  const std::size_t width = attachment.draft().width();
  attachment.expect_target_width(width);
  const std::size_t layer = reader.size("block_count") - reader.size("nextn_predict_layers");
  if (layer != attachment.target().layers) {
    attachment.refuse(fmt::format("it follows {} layers, and the model has {}", layer,
                                  attachment.target().layers));
  }
  // The rest of the file is the target, or in a sidecar copies of its embedding and head.
  if (reader.has("token_embd.weight")) {
    attachment.read_token_table("token_embd.weight", width);
  }
  for (const Tensor& tensor : attachment.file().tensors()) {
    if (!tensor.name.starts_with(in_layer(layer, ""))) {
      reader.tensor(tensor.name);
    }
  }
  return layer;
}

Value add_joined(Recorder& recorder, Value left, Value right) {
  const std::size_t split = recorder.width(left);
  const Value joined = recorder.value("joined", split + recorder.width(right));
  recorder.add(op::Copy{left, 0, joined, 0, split});
  recorder.add(op::Copy{right, 0, joined, split, recorder.width(right)});
  return joined;
}

}  // namespace cairn
