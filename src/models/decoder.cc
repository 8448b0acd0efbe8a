#include "models/decoder.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "models/rope.h"

namespace cairn {
namespace {

constexpr const char* kEmbedding = "token_embd.weight";

std::string in_layer(std::size_t layer, std::string_view name) {
  return fmt::format("blk.{}.{}", layer, name);
}

std::vector<float> transpose(const Tensor& matrix) {
  const std::vector<float> values = decode_tensor(matrix);
  std::vector<float> transposed(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    transposed[index % matrix.columns() * matrix.rows() + index / matrix.columns()] = values[index];
  }
  return transposed;
}

}  // namespace

Decoder::Decoder(ModelReader& reader, const RopeOverrides& rope) : reader_(&reader), rope_(rope) {
  if (reader.count("expert_count") > 0) {
    fail(ErrorCode::kUnsupported, "mixture-of-experts models are not supported; use a dense model");
  }
  // Blocks that draft later tokens are counted with the layers, but logits do not need them.
  const std::size_t blocks = reader.size("block_count");
  const std::size_t drafting = reader.count("nextn_predict_layers");
  if (drafting >= blocks || !has(blocks - drafting - 1, "attn_norm.weight")) {
    reader.reject(fmt::format("it lacks the {} blocks that its settings name", blocks));
  }
  program_.layers = blocks - drafting;
  for (std::size_t block = layers(); block < blocks && has(block, "attn_norm.weight"); ++block) {
    reader.skip(in_layer(block, ""));
  }

  program_.architecture = reader.architecture();
  program_.width = reader.size("embedding_length");
  program_.trained_context = reader.size("context_length");
  program_.vocabulary_size = reader.tensor(kEmbedding).rows();
  residual_ = value("residual", program_.width);
  program_.ops.emplace_back(
      op::Embed{&reader.matrix(kEmbedding, program_.width, program_.vocabulary_size), residual_});
}

bool Decoder::has(std::size_t layer, std::string_view tensor) const {
  return reader_->has(in_layer(layer, tensor));
}

Value Decoder::value(const std::string& role, std::size_t width) {
  const auto [entry, added] = values_.try_emplace({role, width}, Value{program_.widths.size()});
  if (added) {
    program_.widths.push_back(width);
  }
  return entry->second;
}

Norm Decoder::read_norm(const std::string& name, std::size_t size) {
  std::vector<float> weight = reader_->vector(name + ".weight", size);
  // A download that reserves its space first and then stops leaves a file of the right size.
  if (std::ranges::all_of(weight, [](float value) { return value == 0; })) {
    reader_->reject(
        fmt::format("tensor {}.weight is all zeros, as after an unfinished download", name));
  }
  return {std::move(weight),
          static_cast<float>(reader_->positive("attention.layer_norm_rms_epsilon"))};
}

Value Decoder::add_norm(const std::string& name) {
  const Value normed = value("normed", program_.width);
  program_.ops.emplace_back(op::RmsNorm{residual_, read_norm(name, program_.width), normed});
  return normed;
}

op::Linear::Projection Decoder::read_projection(const std::string& name, Value input,
                                                Value output) {
  const std::size_t rows = program_.widths[output.index];
  return {&reader_->matrix(name + ".weight", program_.widths[input.index], rows),
          reader_->optional_vector(name + ".bias", rows), output};
}

void Decoder::add_to_residual(const std::string& name, Value input) {
  op::Linear::Projection projection = read_projection(name, input, residual_);
  projection.accumulate = true;
  program_.ops.emplace_back(op::Linear{input, {std::move(projection)}});
}

void Decoder::add_mixer_output(std::size_t layer, std::string_view name, Value mixed) {
  // Past the last op that keeps state, a row matters only for its own logits.
  if (layer + 1 == layers()) {
    program_.ops.emplace_back(op::KeepOutputs{{residual_, mixed}});
  }
  add_to_residual(in_layer(layer, name), mixed);
}

void Decoder::add_attention(std::size_t layer, const AttentionStyle& style) {
  program_.layer_starts.push_back(program_.ops.size());
  op::Attention attention;
  attention.heads = reader_->size("attention.head_count");
  attention.kv.heads = reader_->size("attention.head_count_kv", attention.heads);
  const std::size_t head_size =
      reader_->size("attention.key_length", program_.width / attention.heads);
  if (attention.heads % attention.kv.heads != 0) {
    reader_->reject(fmt::format("its {} query heads cannot share {} KV heads evenly",
                                attention.heads, attention.kv.heads));
  }
  attention.kv.head_size = head_size;
  attention.gated = style.gated;
  attention.scale = static_cast<float>(
      reader_->positive("attention.scale", 1 / std::sqrt(static_cast<double>(head_size))));
  attention.query = value("query", attention.heads * attention.query_stride());
  attention.key = value("key", attention.kv.heads * head_size);
  attention.value = value("value", attention.kv.heads * head_size);
  attention.output = value("mixed", attention.heads * head_size);

  const Value input = add_norm(in_layer(layer, "attn_norm"));
  program_.ops.emplace_back(
      op::Linear{input,
                 {read_projection(in_layer(layer, "attn_q"), input, attention.query),
                  read_projection(in_layer(layer, "attn_k"), input, attention.key),
                  read_projection(in_layer(layer, "attn_v"), input, attention.value)}});
  if (style.head_norms) {
    attention.query_norm = read_norm(in_layer(layer, "attn_q_norm"), head_size);
    attention.key_norm = read_norm(in_layer(layer, "attn_k_norm"), head_size);
  }
  if (program_.ropes.empty()) {
    RopeSettings settings = read_rope(*reader_, style.pairing, head_size, rope_);
    program_.ropes.push_back(std::move(settings.rope));
    program_.trained_context = settings.context;
  }
  attention.kv_layer = program_.state.kv_layers.size();
  program_.state.kv_layers.push_back(attention.kv);
  program_.ops.emplace_back(attention);
  add_mixer_output(layer, "attn_output", attention.output);
}

void Decoder::add_delta_net(std::size_t layer) {
  program_.layer_starts.push_back(program_.ops.size());
  op::DeltaNet net;
  net.key_heads = reader_->size("ssm.group_count");
  net.value_heads = reader_->size("ssm.time_step_rank");
  net.head_size = reader_->size("ssm.state_size");
  net.taps = reader_->size("ssm.conv_kernel");
  const std::size_t width = net.value_heads * net.head_size;
  if (reader_->size("ssm.inner_size") != width || net.value_heads % net.key_heads != 0) {
    reader_->reject("the sizes of its delta net heads do not agree");
  }
  net.qkv = value("query", net.channels());
  net.gate = value("gate", width);
  net.alpha = value("alpha", net.value_heads);
  net.beta = value("beta", net.value_heads);
  net.output = value("mixed", width);

  const Value input = add_norm(in_layer(layer, "attn_norm"));
  program_.ops.emplace_back(
      op::Linear{input,
                 {read_projection(in_layer(layer, "attn_qkv"), input, net.qkv),
                  read_projection(in_layer(layer, "attn_gate"), input, net.gate),
                  read_projection(in_layer(layer, "ssm_alpha"), input, net.alpha),
                  read_projection(in_layer(layer, "ssm_beta"), input, net.beta)}});
  net.convolution =
      transpose(reader_->matrix(in_layer(layer, "ssm_conv1d.weight"), net.taps, net.channels()));
  net.decay_rate = reader_->vector(in_layer(layer, "ssm_a"), net.value_heads);
  net.alpha_bias = reader_->vector(in_layer(layer, "ssm_dt.bias"), net.value_heads);
  net.norm = read_norm(in_layer(layer, "ssm_norm"), net.head_size);
  net.recurrent_layer = program_.state.recurrent_floats.size();
  program_.state.recurrent_floats.push_back(net.state_floats() + net.history_floats());
  program_.ops.emplace_back(net);
  add_mixer_output(layer, "ssm_out", net.output);
}

void Decoder::add_feed_forward(std::size_t layer, std::string_view norm) {
  const std::size_t width = reader_->size("feed_forward_length");
  const Value input = add_norm(in_layer(layer, norm));
  const Value hidden = value("hidden", width);
  program_.ops.emplace_back(op::GatedLinear{
      input, &reader_->matrix(in_layer(layer, "ffn_gate.weight"), program_.width, width),
      &reader_->matrix(in_layer(layer, "ffn_up.weight"), program_.width, width), hidden});
  add_to_residual(in_layer(layer, "ffn_down"), hidden);
}

Program Decoder::finish() && {
  const Value input = add_norm("output_norm");
  program_.logits = value("logits", program_.vocabulary_size);
  const char* output = reader_->has("output.weight") ? "output" : "token_embd";
  program_.ops.emplace_back(op::Linear{input, {read_projection(output, input, program_.logits)}});
  reader_->check_all_used();
  return std::move(program_);
}

}  // namespace cairn
