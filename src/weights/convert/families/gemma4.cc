// Gemma 4, dense or with experts, and its assistant, whose layers all read the target's cache.

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"
#include "weights/convert/families/blocks.h"
#include "weights/convert/families/families.h"

namespace cairn {
namespace {

struct Layer {
  bool has_window = false;
  bool has_keys = true;    // If not, it reads an earlier layer's.
  bool has_values = true;  // If not, they come from the keys' matrix.
  std::size_t head_size = 0;
  std::size_t kv_heads = 0;
  std::size_t ffn_width = 0;
};

using Layers = std::vector<Layer>;

// transformers makes the last layer a full one, whatever the list says.
std::vector<bool> read_windows(const ConfigReader& reader) {
  constexpr std::size_t kUsualInterval = 6;
  std::vector<bool> has_window = reader.layers_of_type("sliding_attention");
  for (std::size_t layer = has_window.size(); layer < reader.model.layers; ++layer) {
    has_window.push_back((layer + 1) % kUsualInterval != 0);
  }
  has_window.back() = false;
  return has_window;
}

// Newer files list what differs by layer, in place of the global_ settings.
void read_layer_settings(const ConfigReader& reader, Layers& layers) {
  reader.text["per_layer_config"].for_each_member(
      [&](const std::string& key, const JsonValue& settings) {
        std::size_t index = 0;
        if (std::from_chars(key.data(), key.data() + key.size(), index).ec != std::errc() ||
            index >= layers.size()) {
          settings.reject("settings under a layer's number");
        }
        settings.for_each_member([&](const std::string& name, const JsonValue& value) {
          if (name == "head_dim") {
            layers[index].head_size = size_at(value);
          } else if (name == "num_key_value_heads") {
            layers[index].kv_heads = reader.kv_heads_at(value, 0);
          } else {
            value.refuse("this setting for a single layer");
          }
        });
      });
  for (const Layer& layer : layers) {
    if (layer.head_size != (layer.has_window ? reader.model.head_size : layers.back().head_size)) {
      reader.text["per_layer_config"].refuse("layers of one type whose heads differ in size");
    }
  }
}

Layers read_layers(ConfigReader& reader, std::size_t shared) {
  const JsonValue& text = reader.text;
  const ModelConfig& model = reader.model;
  const std::vector<bool> has_window = read_windows(reader);
  reader.record_windows(has_window);
  const bool keys_are_values = text["attention_k_eq_v"].boolean(false);
  Layers layers;
  for (std::size_t index = 0; index < model.layers; ++index) {
    Layer layer{.has_window = has_window[index],
                .has_keys = index + shared < model.layers,
                .head_size = model.head_size,
                .kv_heads = model.kv_heads,
                .ffn_width = model.ffn_width};
    layer.has_values = layer.has_keys && (layer.has_window || !keys_are_values);
    if (!layer.has_keys && text["use_double_wide_mlp"].boolean(false)) {
      layer.ffn_width *= 2;
    }
    if (!layer.has_window && !text["per_layer_config"].present()) {
      layer.head_size = size_at(text["global_head_dim"], 512);
      if (keys_are_values) {
        layer.kv_heads = reader.kv_heads_at(text["num_global_key_value_heads"], model.kv_heads);
      }
    }
    layers.push_back(layer);
  }
  read_layer_settings(reader, layers);
  return layers;
}

// As one number where the layers agree.
void record_by_layer(ConfigReader& reader, std::string_view name, const Layers& layers,
                     std::size_t Layer::* size) {
  std::vector<std::int64_t> sizes;
  for (const Layer& layer : layers) {
    sizes.push_back(static_cast<std::int64_t>(layer.*size));
  }
  if (std::ranges::count(sizes, sizes.front()) == std::ssize(sizes)) {
    reader.record(name, layers.front().*size);
  } else {
    reader.model.metadata.set_integers(reader.key(name), std::move(sizes));
  }
}

// Full layers rotate only their first pairs. GGUF stills the others with a huge divisor.
void read_both_ropes(ConfigReader& reader, std::size_t full_head_size) {
  constexpr float kStill = 1e30F;
  const JsonValue ropes = reader.text["rope_parameters"];
  const JsonValue window = ropes["sliding_attention"];
  const JsonValue full = ropes["full_attention"];
  if (window["rope_type"].text("default") != "default") {
    window["rope_type"].refuse("RoPE scaling in window layers");
  }
  const std::string type = full["rope_type"].text(full.present() ? "default" : "proportional");
  if (type != "default" && type != "proportional") {
    full["rope_type"].refuse(fmt::format("the RoPE scaling {:?}", type));
  }
  if (full_head_size % 2 != 0 || reader.model.head_size % 2 != 0) {
    reader.text["head_dim"].reject("a size that gives RoPE whole pairs of channels");
  }
  reader.record_real("rope.freq_base_swa", positive_at(window["rope_theta"], 10000));
  reader.record_real("rope.freq_base", positive_at(full["rope_theta"], 1e6));
  const bool is_whole = type == "default";
  const double share =
      is_whole
          ? 1
          : std::min(1.0, positive_at(full["partial_rotary_factor"], full.present() ? 1 : 0.25));
  std::vector<float>& divisors = reader.model.rope_divisors;
  divisors.assign(static_cast<std::size_t>(share * static_cast<double>(full_head_size)) / 2,
                  is_whole ? 1 : static_cast<float>(positive_at(full["factor"], 1)));
  divisors.resize(full_head_size / 2, kStill);
}

// `shared` is how many of the last layers have no keys of their own.
Layers read_decoder(ConfigReader& reader, std::size_t shared) {
  const JsonValue& text = reader.text;
  reader.read_sizes({.head_size = 256,
                     .heads = 8,
                     .kv_heads = 4,
                     .vocabulary_size = 262144,
                     .context = 131072,
                     .activation = "gelu_pytorch_tanh",
                     .tied_output = true});
  if (text["use_bidirectional_attention"].text("") == "all") {
    text["use_bidirectional_attention"].refuse("attention to later tokens");
  }
  if (const JsonValue cap = text["final_logit_softcapping"]; cap.present()) {
    reader.record_real("final_logit_softcapping", positive_at(cap));
  } else {
    reader.record_real("final_logit_softcapping", 0);  // libllama would assume a cap.
  }
  reader.record("attention.sliding_window", size_at(text["sliding_window"], 512));
  Layers layers = read_layers(reader, reader.record("attention.shared_kv_layers", shared));
  record_by_layer(reader, "attention.head_count_kv", layers, &Layer::kv_heads);
  record_by_layer(reader, "feed_forward_length", layers, &Layer::ffn_width);
  for (const std::string name :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    reader.record(name, layers.back().head_size);
    reader.record(name + "_swa", reader.model.head_size);
  }
  read_both_ropes(reader, layers.back().head_size);
  return layers;
}

void add_layer(TensorMapper& mapper, const Layer& layer) {
  const std::size_t width = mapper.model().width;
  const std::size_t queries = mapper.model().heads * layer.head_size;
  add_gemma_norms(mapper);
  mapper.add_matrix("attn_q", "self_attn.q_proj", queries, width);
  mapper.add_norm("attn_q_norm", "self_attn.q_norm", layer.head_size);
  if (layer.has_keys) {
    mapper.add_matrix("attn_k", "self_attn.k_proj", layer.kv_heads * layer.head_size, width);
    mapper.add_norm("attn_k_norm", "self_attn.k_norm", layer.head_size);
  } else {
    // Some checkpoints have these all the same.
    mapper.leave_out("self_attn.k_");
    mapper.leave_out("self_attn.v_");
  }
  if (layer.has_values) {
    mapper.add_matrix("attn_v", "self_attn.v_proj", layer.kv_heads * layer.head_size, width);
  }
  mapper.add_matrix("attn_output", "self_attn.o_proj", width, queries);
  add_feed_forward(mapper, layer.ffn_width);
  if (mapper.has("layer_scalar")) {
    mapper.add("layer_output_scale.weight", "layer_scalar", {1});
  }
}

void add_routed_experts(TensorMapper& mapper) {
  const ModelConfig& model = mapper.model();
  mapper.add_matrix("ffn_gate_inp", "router.proj", model.experts, model.width);
  mapper.add("ffn_gate_inp.scale", "router.scale", {model.width});
  add_experts(mapper, "experts", GateAndUp::kJoined);
  mapper.add("ffn_down_exps.scale", "router.per_expert_scale", {model.experts});
  mapper.add_norm("pre_ffw_norm_2", "pre_feedforward_layernorm_2", model.width);
  mapper.add_norm("post_ffw_norm_1", "post_feedforward_layernorm_1", model.width);
  mapper.add_norm("post_ffw_norm_2", "post_feedforward_layernorm_2", model.width);
}

// `input_width` is that of each layer's own embedding of a token, or 0.
void add_model(TensorMapper& mapper, const Layers& layers, std::size_t input_width) {
  const ModelConfig& model = mapper.model();
  mapper.add_ends();
  if (input_width != 0) {
    const std::size_t inputs = layers.size() * input_width;
    mapper.add_matrix("per_layer_token_embd", "embed_tokens_per_layer", model.vocabulary_size,
                      inputs);
    mapper.add_matrix("per_layer_model_proj", "per_layer_model_projection", inputs, model.width);
    mapper.add_norm("per_layer_proj_norm", "per_layer_projection_norm", input_width);
  }
  for (std::size_t index = 0; index < layers.size(); ++index) {
    mapper.enter_layer(index);
    add_layer(mapper, layers[index]);
    if (model.experts != 0) {
      add_routed_experts(mapper);
    }
    if (input_width != 0) {
      mapper.add_matrix("inp_gate", "per_layer_input_gate", input_width, model.width);
      mapper.add_matrix("proj", "per_layer_projection", model.width, input_width);
      mapper.add_norm("post_norm", "post_per_layer_input_norm", model.width);
    }
  }
}

}  // namespace

void read_gemma4(ConfigReader& reader) {
  const JsonValue& text = reader.text;
  const std::size_t shared = size_or_zero_at(text["num_kv_shared_layers"]);
  Layers layers = read_decoder(reader, shared);
  if (shared >= layers.size()) {
    text["num_kv_shared_layers"].reject("a number below num_hidden_layers");
  }
  if (text["enable_moe_block"].boolean(false)) {
    reader.read_experts(text["top_k_experts"]);
  }
  const JsonValue given = text["hidden_size_per_layer_input"];
  const bool is_unified = reader.root["model_type"].text().starts_with("gemma4_unified");
  const std::size_t input_width = given.present() || is_unified ? size_or_zero_at(given) : 256;
  reader.record("embedding_length_per_layer_input", input_width);
  reader.model.map_tensors = [layers = std::move(layers), input_width](TensorMapper& mapper) {
    add_model(mapper, layers, input_width);
  };
}

void read_gemma4_assistant(ConfigReader& reader) {
  Layers layers = read_decoder(reader, size_at(reader.text["num_hidden_layers"]));
  reader.model.is_drafter = true;
  reader.record("embedding_length_per_layer_input", 0);
  reader.record("nextn_predict_layers", layers.size());
  const std::size_t target_width =
      reader.record("embedding_length_out", size_at(reader.root["backbone_hidden_size"], 1536));
  reader.model.map_tensors = [layers = std::move(layers), target_width](TensorMapper& mapper) {
    add_model(mapper, layers, 0);
    mapper.enter("nextn.", "");
    mapper.add_matrix("pre_projection", "pre_projection", mapper.model().width, 2 * target_width);
    mapper.add_matrix("post_projection", "post_projection", target_width, mapper.model().width);
    mapper.leave_out("masked_embedding.");  // It only narrows down which logits are computed.
  };
}

}  // namespace cairn
