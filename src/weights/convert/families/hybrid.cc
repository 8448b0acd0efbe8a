#include "weights/convert/families/hybrid.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "weights/convert/families/blocks.h"

namespace cairn {
namespace {

void read_rope_sections(ConfigReader& reader) {
  std::vector<std::int64_t> sections;
  for (const JsonValue& section : reader.rope["mrope_section"].elements()) {
    sections.push_back(static_cast<std::int64_t>(section.count()));
  }
  if (sections.empty()) {
    sections = {11, 11, 10};
  }
  sections.resize(4);
  reader.model.metadata.set_integers(reader.key("rope.dimension_sections"), std::move(sections));
}

Hybrid read_delta_net(ConfigReader& reader) {
  const JsonValue& text = reader.text;
  Hybrid net;
  net.attention_interval =
      reader.record("full_attention_interval",
                    reader.full_attention_interval("linear_attention",
                                                   size_at(text["full_attention_interval"], 4)));
  net.taps = reader.record("ssm.conv_kernel", size_at(text["linear_conv_kernel_dim"], 4));
  net.head_size = reader.record("ssm.state_size", size_at(text["linear_key_head_dim"], 128));
  net.key_heads = reader.record("ssm.group_count", size_at(text["linear_num_key_heads"], 16));
  net.value_heads =
      reader.record("ssm.time_step_rank", size_at(text["linear_num_value_heads"], 32));
  reader.record("ssm.inner_size", net.value_heads * net.head_size);
  if (size_at(text["linear_value_head_dim"], 128) != net.head_size) {
    text["linear_value_head_dim"].refuse("delta net keys and values of different sizes");
  }
  if (net.value_heads % net.key_heads != 0) {
    text["linear_num_key_heads"].reject("a divisor of linear_num_value_heads");
  }
  return net;
}

void add_delta_net(TensorMapper& mapper, const Hybrid& net) {
  const std::size_t width = mapper.model().width;
  const std::size_t queries_and_keys = 2 * net.key_heads * net.head_size;
  const std::size_t values = net.value_heads * net.head_size;
  const std::size_t channels = queries_and_keys + values;
  // transformers keeps the value heads of one key head together. In GGUF, value head h reads
  // key head h % key_heads.
  const Transposition heads = {net.key_heads, net.value_heads / net.key_heads};
  const Transposition head_channels = {heads.outer, heads.inner, net.head_size};
  const Transposition after_keys = {heads.outer, heads.inner, net.head_size, queries_and_keys};

  mapper.add_matrix("attn_qkv", "linear_attn.in_proj_qkv", channels, width).rows = after_keys;
  mapper.add_matrix("attn_gate", "linear_attn.in_proj_z", values, width).rows = head_channels;
  const SourceRows filters = mapper.take("linear_attn.conv1d.weight", {channels, 1, net.taps});
  mapper.add_joined("ssm_conv1d.weight", {channels, net.taps}, {filters}).rows = after_keys;
  mapper.add_matrix("ssm_alpha", "linear_attn.in_proj_a", net.value_heads, width).rows = heads;
  mapper.add_matrix("ssm_beta", "linear_attn.in_proj_b", net.value_heads, width).rows = heads;
  mapper.add("ssm_dt.bias", "linear_attn.dt_bias", {net.value_heads}).columns = heads;
  TensorMapping& decay = mapper.add("ssm_a", "linear_attn.A_log", {net.value_heads});
  decay.columns = heads;
  decay.change = ValueChange::kNegatedExp;
  // Unlike the model's other norms, this one is stored as it is applied.
  mapper.add("ssm_norm.weight", "linear_attn.norm.weight", {net.head_size});
  mapper.add_matrix("ssm_out", "linear_attn.out_proj", width, values).columns = head_channels;
}

}  // namespace

Hybrid read_hybrid(ConfigReader& reader, bool has_experts) {
  const std::size_t shared_expert_width =
      has_experts ? reader.record("expert_shared_feed_forward_length",
                                  size_at(reader.text["shared_expert_intermediate_size"]))
                  : 0;
  reader.read_sizes({.head_size = 256, .ffn_width = shared_expert_width});
  reader.read_rope({.share = 0.25});
  read_rope_sections(reader);
  Hybrid hybrid = read_delta_net(reader);
  hybrid.shared_expert_width = shared_expert_width;
  if (has_experts) {
    reader.read_experts(reader.text["num_experts_per_tok"]);
  }
  return hybrid;
}

void add_mixer(TensorMapper& mapper, const Hybrid& hybrid, bool is_attention) {
  if (is_attention) {
    add_attention(mapper, {.head_norms = true, .gated = true});
  } else {
    add_delta_net(mapper, hybrid);
  }
}

void add_expert_block(TensorMapper& mapper, const Hybrid& hybrid) {
  const ModelConfig& model = mapper.model();
  mapper.add_matrix("ffn_gate_inp", "mlp.gate", model.experts, model.width);
  add_experts(mapper, "mlp.experts", GateAndUp::kApart);
  mapper.add_matrix("ffn_gate_inp_shexp", "mlp.shared_expert_gate", 1, model.width);
  add_feed_forward(mapper, hybrid.shared_expert_width, "_shexp", "mlp.shared_expert");
}

void record_prediction_head(ModelConfig& model) {
  model.metadata.set_count(model.architecture + ".block_count", model.layers + 1);
  model.metadata.set_count(model.architecture + ".nextn_predict_layers", 1);
}

void leave_out_vision(TensorMapper& mapper) {
  mapper.enter("", "");
  mapper.leave_out("model.visual.");
  mapper.leave_out("visual.");
}

}  // namespace cairn
