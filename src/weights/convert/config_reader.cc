#include "weights/convert/config_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

// It keeps products of two sizes far from overflow.
constexpr std::size_t kMaxSize = std::size_t{1} << 24;
// Tables of these sizes are made before any tensor has vouched for them.
constexpr std::size_t kMaxLayers = 1024;
constexpr std::size_t kMaxVocabulary = std::size_t{1} << 20;

std::size_t size_up_to(std::size_t limit, const JsonValue& value, std::size_t fallback = 0) {
  if (!value.present() && fallback != 0) {
    return fallback;
  }
  if (!value.is_count() || value.count() == 0 || value.count() > limit) {
    value.reject(fmt::format("a whole number from 1 to {}", limit));
  }
  return value.count();
}

}  // namespace

std::size_t size_at(const JsonValue& value, std::size_t fallback) {
  return size_up_to(kMaxSize, value, fallback);
}

std::size_t size_or_zero_at(const JsonValue& value) {
  return !value.present() || value.count() == 0 ? 0 : size_at(value);
}

double positive_at(const JsonValue& value, double fallback) {
  if (!value.present() && fallback != 0) {
    return fallback;
  }
  if (value.real() <= 0) {
    value.reject("a number above zero");
  }
  return value.real();
}

ConfigReader::ConfigReader(const JsonValue& config, std::string_view architecture)
    : root(config),
      text(text_config(config)),
      rope(text["rope_scaling"].or_else(text["rope_parameters"])) {
  model.architecture = architecture;
  model.metadata.set_text("general.architecture", model.architecture);
}

std::string ConfigReader::key(std::string_view name) const {
  return fmt::format("{}.{}", model.architecture, name);
}

std::size_t ConfigReader::record(std::string_view name, std::size_t size) {
  model.metadata.set_count(key(name), size);
  return size;
}

void ConfigReader::record_real(std::string_view name, double value) {
  model.metadata.set_real(key(name), value);
}

void ConfigReader::record_windows(const std::vector<bool>& has_window) {
  model.metadata.set(
      key("attention.sliding_window_pattern"),
      {GGUF_TYPE_BOOL, std::vector<std::int64_t>(has_window.begin(), has_window.end())});
}

void ConfigReader::read_sizes(const UsualSettings& usual) {
  const JsonValue activation = text["hidden_activation"].or_else(text["hidden_act"]);
  if (activation.text(usual.activation) != usual.activation) {
    activation.refuse(fmt::format("the activation {:?}", activation.text()));
  }
  model.layers = record("block_count", size_up_to(kMaxLayers, text["num_hidden_layers"]));
  model.width = record("embedding_length", size_at(text["hidden_size"]));
  model.ffn_width =
      record("feed_forward_length", size_at(text["intermediate_size"], usual.ffn_width));
  model.heads = record("attention.head_count", size_at(text["num_attention_heads"], usual.heads));
  model.kv_heads = record(
      "attention.head_count_kv",
      kv_heads_at(text["num_key_value_heads"], usual.kv_heads != 0 ? usual.kv_heads : model.heads));
  model.head_size =
      size_at(text["head_dim"], usual.head_size != 0 ? usual.head_size : model.width / model.heads);
  record("attention.key_length", model.head_size);
  record("attention.value_length", model.head_size);
  model.vocabulary_size =
      record("vocab_size", size_up_to(kMaxVocabulary, text["vocab_size"], usual.vocabulary_size));
  model.context = record("context_length", size_at(text["max_position_embeddings"], usual.context));
  record_real("attention.layer_norm_rms_epsilon", positive_at(text["rms_norm_eps"], 1e-6));
  model.tied_output = root["tie_word_embeddings"].boolean(usual.tied_output) ||
                      text["tie_word_embeddings"].boolean(false);
  if (!usual.allows_attention_biases && text["attention_bias"].boolean(false)) {
    text["attention_bias"].refuse("attention biases in this architecture");
  }
  if (text["mlp_bias"].boolean(false)) {
    text["mlp_bias"].refuse("feed-forward biases");
  }
}

std::size_t ConfigReader::kv_heads_at(const JsonValue& value, std::size_t fallback) const {
  const std::size_t kv_heads = size_at(value, fallback);
  if (model.heads % kv_heads != 0) {
    value.reject("a divisor of num_attention_heads");
  }
  return kv_heads;
}

void ConfigReader::read_experts(const JsonValue& used) {
  model.experts =
      record("expert_count", size_at(text["num_local_experts"].or_else(text["num_experts"])));
  model.expert_width =
      record("expert_feed_forward_length",
             size_at(text["expert_intermediate_size"].or_else(text["moe_intermediate_size"])));
  if (record("expert_used_count", size_at(used)) > model.experts) {
    used.reject("a number no larger than that of the experts");
  }
}

std::vector<bool> ConfigReader::layers_of_type(std::string_view type) const {
  const JsonValue types = text["layer_types"];
  std::vector<bool> has_type;
  for (const JsonValue& entry : types.elements()) {
    has_type.push_back(entry.text() == type);
    if (!has_type.back() && entry.text() != "full_attention" && entry.text() != attention_type) {
      entry.refuse(fmt::format("a layer of the type {:?}", entry.text()));
    }
  }
  if (!has_type.empty() && has_type.size() != model.layers) {
    types.reject("one entry for each layer");
  }
  return has_type;
}

std::size_t ConfigReader::full_attention_interval(std::string_view other_type,
                                                  std::size_t fallback) const {
  const std::vector<bool> is_other = layers_of_type(other_type);
  if (is_other.empty()) {
    return fallback;
  }
  const auto interval = static_cast<std::size_t>(
                            std::find(is_other.begin(), is_other.end(), false) - is_other.begin()) +
                        1;
  for (std::size_t layer = 0; layer < is_other.size(); ++layer) {
    if (is_other[layer] == ((layer + 1) % interval == 0)) {
      text["layer_types"].refuse("an irregular order of layer types");
    }
  }
  return interval;
}

void ConfigReader::refuse_sliding_window() const {
  const JsonValue window = text["sliding_window"];
  const bool in_use = text["model_type"].text("") == "mistral" ||
                      (text["use_sliding_window"].boolean(false) &&
                       text["max_window_layers"].real(0) < static_cast<double>(model.layers));
  if (in_use && window.present() && window.count() < model.context) {
    window.refuse("sliding-window attention");
  }
}

void ConfigReader::read_rope(const UsualRope& usual) {
  // transformers 5 keeps these under rope_parameters, and earlier versions at the top level.
  const auto setting = [&](std::string_view name) { return rope[name].or_else(text[name]); };
  const JsonValue share = setting("partial_rotary_factor");
  const double rotated = positive_at(share, usual.share);
  if (rotated > 1 || (rotated < 1 && usual.share == 1)) {
    share.refuse("RoPE on this share of each head");
  }
  const auto channels = static_cast<std::size_t>(static_cast<double>(model.head_size) * rotated);
  if (channels == 0 || channels % 2 != 0) {
    text["head_dim"].reject("a size that gives RoPE whole pairs of channels");
  }
  record("rope.dimension_count", channels);
  const double base = positive_at(setting("rope_theta"), usual.base);
  record_real("rope.freq_base", base);

  const JsonValue type = rope["rope_type"].or_else(rope["type"]);
  const std::string scaling = type.text("default");
  if (scaling == "linear") {
    record_scaling(scaling, positive_at(rope["factor"]));
  } else if (scaling == "yarn") {
    read_yarn();
  } else if (scaling == "llama3" && usual.allows_llama3) {
    read_llama3_scaling(base, channels / 2);
  } else if (scaling != "default") {
    type.refuse(fmt::format("the RoPE scaling {:?}", scaling));
  }
}

void ConfigReader::record_scaling(const std::string& type, double factor) {
  model.metadata.set_text(key("rope.scaling.type"), type);
  model.metadata.set_real(key("rope.scaling.factor"), factor);
}

std::size_t ConfigReader::original_context() const {
  constexpr std::string_view kName = "original_max_position_embeddings";
  return size_at(text[kName].or_else(rope[kName]), model.context);
}

void ConfigReader::read_yarn() {
  const std::size_t original = record("rope.scaling.original_context_length", original_context());
  const double factor = positive_at(
      rope["factor"], static_cast<double>(model.context) / static_cast<double>(original));
  record_scaling("yarn", factor);
  // GGUF readers assume the paper's constants in these architectures.
  const std::array<std::pair<std::string_view, double>, 4> constants = {{
      {"beta_fast", 32},
      {"beta_slow", 1},
      {"mscale_all_dim", 0},
      {"attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0))},
  }};
  for (const auto& [name, usual] : constants) {
    if (std::abs(rope[name].real(usual) - usual) > 1e-4) {
      rope[name].refuse("YaRN constants of its own");
    }
  }
  if (!rope["truncate"].boolean(true)) {
    rope["truncate"].refuse("YaRN constants of its own");
  }
}

// Pairs that turn often within the original context keep their frequency, those that turn
// seldom are slowed by the whole factor, and the ones between are blended.
void ConfigReader::read_llama3_scaling(double base, std::size_t pairs) {
  const double factor = positive_at(rope["factor"]);
  const double few_turns = positive_at(rope["low_freq_factor"], 1);
  const double many_turns = positive_at(rope["high_freq_factor"], 4);
  const double turns_of_first = static_cast<double>(original_context()) / (2 * std::numbers::pi);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    const double turns =
        turns_of_first / std::pow(base, static_cast<double>(pair) / static_cast<double>(pairs));
    double kept = turns > few_turns ? 1 : 0;
    if (turns > few_turns && turns < many_turns) {
      kept = (turns - few_turns) / (many_turns - few_turns);
    }
    model.rope_divisors.push_back(static_cast<float>(1 / std::lerp(1 / factor, 1.0, kept)));
  }
}

}  // namespace cairn
