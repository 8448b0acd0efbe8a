#include "models/mixers.h"

#include <cmath>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

// One matrix gives the queries, then the keys, then the values.
void add_fused_inputs(Recorder& recorder, std::size_t layer, const op::Attention& attention,
                      Value input) {
  const std::size_t queries = attention.heads * attention.query_stride();
  const std::size_t keys = attention.kv.heads * attention.kv.head_size;
  const Value all = recorder.add_linear(in_layer(layer, "attn_qkv"), input,
                                        recorder.value("fused", queries + 2 * keys));
  if (attention.reads()) {
    recorder.add(op::Copy{all, 0, attention.query, 0, queries});
  }
  if (attention.stores()) {
    recorder.add(op::Copy{all, queries, attention.key, 0, keys});
    recorder.add(op::Copy{all, queries + keys, attention.value, 0, keys});
  }
}

void share_layer(Recorder& recorder, std::size_t layer, const op::Attention& attention) {
  const KvShape& stored = recorder.program().state.kv_layers.at(attention.kv_layer);
  if (stored.heads != attention.kv.heads || stored.head_size != attention.kv.head_size) {
    recorder.reader().reject(fmt::format(
        "layer {} has {} KV heads of {}, but the layer that it shares has {} of {}", layer,
        attention.kv.heads, attention.kv.head_size, stored.heads, stored.head_size));
  }
  // Published files keep these, though nothing reads them.
  for (const char* unused : {"attn_k.", "attn_k_norm.", "attn_v."}) {
    recorder.reader().skip(in_layer(layer, unused));
  }
}

}  // namespace

op::Attention read_attention(Recorder& recorder, std::size_t layer, const AttentionStyle& style) {
  const ModelReader& reader = recorder.reader();
  op::Attention attention;
  attention.heads = reader.size_in_layer("attention.head_count", layer);
  attention.kv.heads = reader.size_in_layer("attention.head_count_kv", layer, attention.heads);
  if (attention.heads % attention.kv.heads != 0) {
    reader.reject(fmt::format("its {} query heads cannot share {} KV heads evenly", attention.heads,
                              attention.kv.heads));
  }
  std::size_t head_size = reader.size("attention.key_length", recorder.width() / attention.heads);
  if (style.window > 0) {
    head_size = reader.size("attention.key_length_swa", head_size);
  }
  attention.kv.head_size = head_size;
  attention.kv.window = style.window;
  attention.gated = style.gated;
  attention.scale = static_cast<float>(style.scale.value_or(
      reader.positive("attention.scale", 1 / std::sqrt(static_cast<double>(head_size)))));
  attention.query = recorder.value("query", attention.heads * attention.query_stride());
  attention.output = recorder.value("mixed", attention.heads * head_size);
  // Tables are made for a head of this size only once a tensor has vouched for it.
  const bool fused = recorder.has(layer, "attn_qkv.weight");
  const Tensor& queries =
      recorder.reader().tensor(in_layer(layer, fused ? "attn_qkv.weight" : "attn_q.weight"));
  if (queries.rows() < head_size) {
    reader.reject(fmt::format("tensor {} is too small for a head of {}", queries.name, head_size));
  }
  attention.rope = recorder.rope(style.pairing, head_size, style.window > 0);
  if (style.head_norms) {
    attention.query_norm = recorder.read_norm(in_layer(layer, "attn_q_norm"), head_size);
  }
  if (style.shared_layer) {
    attention.role = op::Attention::Role::kRead;
    attention.kv_layer = *style.shared_layer;
    return attention;
  }
  attention.key = recorder.value("key", attention.kv.heads * head_size);
  attention.value = recorder.value("value", attention.kv.heads * head_size);
  if (style.head_norms) {
    attention.key_norm = recorder.read_norm(in_layer(layer, "attn_k_norm"), head_size);
  }
  if (style.value_norm) {
    attention.value_norm = recorder.weightless_norm(head_size);
  }
  return attention;
}

void add_attention_inputs(Recorder& recorder, std::size_t layer, const op::Attention& attention,
                          Value input, bool keys_as_values) {
  if (recorder.has(layer, "attn_qkv.weight")) {
    add_fused_inputs(recorder, layer, attention, input);
    return;
  }
  op::Linear linear{input, {}};
  const auto project = [&](const char* name, Value output) {
    linear.projections.push_back(recorder.read_projection(in_layer(layer, name), input, output));
  };
  const bool copies_keys = keys_as_values && !recorder.has(layer, "attn_v.weight");
  if (attention.reads()) {
    project("attn_q", attention.query);
  }
  if (attention.stores()) {
    project("attn_k", attention.key);
  }
  if (attention.stores() && !copies_keys) {
    project("attn_v", attention.value);
  }
  recorder.add(std::move(linear));
  if (attention.stores() && copies_keys) {
    recorder.add(op::Copy{attention.key, 0, attention.value, 0, recorder.width(attention.key)});
  }
}

void add_attention_output(Recorder& recorder, std::size_t layer, Value mixed, bool post_norm) {
  const std::string name = in_layer(layer, "attn_output");
  if (post_norm) {
    const Value result =
        recorder.add_linear(name, mixed, recorder.value("result", recorder.width()));
    recorder.add_normed_to_residual(in_layer(layer, "post_attention_norm"), result);
  } else {
    recorder.add_to_residual(name, mixed);
  }
}

void add_attention(Recorder& recorder, std::size_t layer, const AttentionStyle& style) {
  op::Attention attention = read_attention(recorder, layer, style);
  if (style.shared_layer) {
    share_layer(recorder, layer, attention);
  } else {
    std::vector<KvShape>& stored = recorder.program().state.kv_layers;
    attention.kv_layer = stored.size();
    stored.push_back(attention.kv);
  }
  const Value input = recorder.add_norm(in_layer(layer, "attn_norm"));
  add_attention_inputs(recorder, layer, attention, input, style.keys_as_values);
  recorder.add(attention);
  add_attention_output(recorder, layer, attention.output, style.post_norm);
}

Value add_delta_net_heads(Recorder& recorder, std::size_t layer, Value input, Activation gate) {
  ModelReader& reader = recorder.reader();
  op::DeltaNet net;
  net.gate_activation = gate;
  net.key_heads = reader.size("ssm.group_count");
  net.value_heads = reader.size("ssm.time_step_rank");
  net.head_size = reader.size("ssm.state_size");
  net.taps = reader.size("ssm.conv_kernel");
  const std::size_t width = net.value_heads * net.head_size;
  if (reader.size("ssm.inner_size") != width || net.value_heads % net.key_heads != 0) {
    reader.reject("the sizes of its delta net heads do not agree");
  }
  net.qkv = recorder.value("query", net.channels());
  net.gate = recorder.value("gate", width);
  net.alpha = recorder.value("alpha", net.value_heads);
  net.beta = recorder.value("beta", net.value_heads);
  net.output = recorder.value("mixed", width);

  const auto name = [&](const char* part) { return in_layer(layer, part); };
  recorder.add_pairs(
      input, {{name("attn_qkv_gate"), name("attn_qkv"), name("attn_gate"), net.qkv, net.gate},
              {name("ssm_beta_alpha"), name("ssm_beta"), name("ssm_alpha"), net.beta, net.alpha}});
  net.convolution = reader.taps(in_layer(layer, "ssm_conv1d.weight"), net.taps, net.channels());
  net.decay_rate = reader.vector(in_layer(layer, "ssm_a"), net.value_heads);
  net.alpha_bias = reader.vector(in_layer(layer, "ssm_dt.bias"), net.value_heads);
  net.norm = recorder.read_norm(in_layer(layer, "ssm_norm"), net.head_size);
  std::vector<std::size_t>& states = recorder.program().state.recurrent_floats;
  net.recurrent_layer = states.size();
  states.push_back(net.state_floats() + net.history_floats());
  recorder.add(net);
  return net.output;
}

void add_delta_net(Recorder& recorder, std::size_t layer) {
  const Value input = recorder.add_norm(in_layer(layer, "attn_norm"));
  recorder.add_to_residual(in_layer(layer, "ssm_out"),
                           add_delta_net_heads(recorder, layer, input, Activation::kSilu));
}

}  // namespace cairn
