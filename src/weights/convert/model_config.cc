#include "weights/convert/model_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  std::size_t default_head_size;  // 0: the width divided among the heads.
};

constexpr auto kFamilies = std::to_array<Family>({
    {"llama", "llama", 0},
    {"mistral", "llama", 0},
    {"qwen2", "qwen2", 0},
    {"qwen3", "qwen3", 128},
    {"qwen3_5", "qwen35", 256},
    {"qwen3_5_text", "qwen35", 256},
});

// The bound keeps products of two sizes far from overflow.
std::size_t size_at(const JsonValue& value) {
  constexpr std::size_t kMaxSize = std::size_t{1} << 24;
  if (!value.is_count() || value.count() == 0 || value.count() > kMaxSize) {
    value.reject(fmt::format("a whole number from 1 to {}", kMaxSize));
  }
  return value.count();
}

std::size_t size_at(const JsonValue& value, std::size_t fallback) {
  return value.present() || fallback == 0 ? size_at(value) : fallback;
}

double positive_at(const JsonValue& value) {
  if (value.real() <= 0) {
    value.reject("a number above zero");
  }
  return value.real();
}

double positive_at(const JsonValue& value, double fallback) {
  return value.present() ? positive_at(value) : fallback;
}

const Family& family_of(const JsonValue& config) {
  const std::string type = config["model_type"].text();
  for (const Family& family : kFamilies) {
    if (family.model_type == type) {
      return family;
    }
  }
  fail(ErrorCode::kUnsupported,
       "cannot convert a model of the type {:?}; choose one whose config.json has the model_type "
       "llama, mistral, qwen2, qwen3 or qwen3_5",
       type);
}

class ConfigReader {
 public:
  explicit ConfigReader(const JsonValue& config)
      : root_(config),
        text_(text_config(config)),
        rope_(text_["rope_scaling"].or_else(text_["rope_parameters"])),
        family_(family_of(config)) {}

  ModelConfig read() && {
    model_.architecture = family_.architecture;
    model_.metadata.set_text("general.architecture", model_.architecture);
    refuse_other_kinds_of_model();
    read_sizes();
    refuse_sliding_window();
    read_biases();
    read_rope();
    if (is("qwen35")) {
      read_delta_net();
      read_rope_sections();
    }
    return std::move(model_);
  }

 private:
  bool is(std::string_view architecture) const { return family_.architecture == architecture; }
  std::string key(std::string_view name) const {
    return fmt::format("{}.{}", family_.architecture, name);
  }
  std::size_t record(std::string_view name, std::size_t size) {
    model_.metadata.set_count(key(name), size);
    return size;
  }

  void refuse_other_kinds_of_model() const {
    for (const JsonValue& name : root_["architectures"].elements()) {
      if (!name.text().ends_with("ForCausalLM") &&
          !name.text().ends_with("ForConditionalGeneration")) {
        name.refuse(fmt::format("the class {:?}, which does not generate text", name.text()));
      }
    }
    if (const JsonValue scheme = root_["quantization_config"].or_else(root_["quantization"]);
        scheme.present()) {
      scheme.refuse("weights that are already quantised");
    }
    if (const JsonValue activation = text_["hidden_act"]; activation.text("silu") != "silu") {
      activation.refuse(fmt::format("the activation {:?}", activation.text()));
    }
  }

  void read_sizes() {
    model_.layers = record("block_count", size_at(text_["num_hidden_layers"]));
    model_.width = record("embedding_length", size_at(text_["hidden_size"]));
    model_.ffn_width = record("feed_forward_length", size_at(text_["intermediate_size"]));
    model_.heads = record("attention.head_count", size_at(text_["num_attention_heads"]));
    model_.kv_heads =
        record("attention.head_count_kv", size_at(text_["num_key_value_heads"], model_.heads));
    if (model_.heads % model_.kv_heads != 0) {
      text_["num_key_value_heads"].reject("a divisor of num_attention_heads");
    }
    model_.head_size =
        size_at(text_["head_dim"], family_.default_head_size != 0 ? family_.default_head_size
                                                                  : model_.width / model_.heads);
    record("attention.key_length", model_.head_size);
    record("attention.value_length", model_.head_size);
    model_.vocabulary_size = record("vocab_size", size_at(text_["vocab_size"]));
    context_ = record("context_length", size_at(text_["max_position_embeddings"]));
    model_.metadata.set_real(key("attention.layer_norm_rms_epsilon"),
                             positive_at(text_["rms_norm_eps"], 1e-6));
    model_.tied_output =
        root_["tie_word_embeddings"].boolean(false) || text_["tie_word_embeddings"].boolean(false);
  }

  void refuse_sliding_window() const {
    const JsonValue window = text_["sliding_window"];
    const bool in_use = family_.model_type == "mistral" ||
                        (text_["use_sliding_window"].boolean(false) &&
                         text_["max_window_layers"].real(0) < static_cast<double>(model_.layers));
    if (in_use && window.present() && window.count() < context_) {
      window.refuse("sliding-window attention");
    }
  }

  void read_biases() {
    const bool attention_biases = !is("qwen2") && text_["attention_bias"].boolean(false);
    if (attention_biases && !is("llama")) {
      text_["attention_bias"].refuse("attention biases in this architecture");
    }
    model_.qkv_biases = attention_biases || is("qwen2");
    model_.output_bias = attention_biases;
    if (text_["mlp_bias"].boolean(false)) {
      text_["mlp_bias"].refuse("feed-forward biases");
    }
  }

  // transformers 5 keeps these under rope_parameters, and earlier versions at the top level.
  JsonValue rope_setting(std::string_view name) const { return rope_[name].or_else(text_[name]); }

  void read_rope() {
    const JsonValue share = rope_setting("partial_rotary_factor");
    const double rotated = positive_at(share, is("qwen35") ? 0.25 : 1.0);
    if (rotated > 1 || (rotated < 1 && !is("qwen35"))) {
      share.refuse("RoPE on this share of each head");
    }
    const auto channels = static_cast<std::size_t>(static_cast<double>(model_.head_size) * rotated);
    if (channels == 0 || channels % 2 != 0) {
      text_["head_dim"].reject("a size that gives RoPE whole pairs of channels");
    }
    record("rope.dimension_count", channels);
    const double base = positive_at(rope_setting("rope_theta"), 10000);
    model_.metadata.set_real(key("rope.freq_base"), base);

    const JsonValue type = rope_["rope_type"].or_else(rope_["type"]);
    const std::string scaling = type.text("default");
    if (scaling == "linear") {
      record_scaling(scaling, positive_at(rope_["factor"]));
    } else if (scaling == "yarn") {
      read_yarn();
    } else if (scaling == "llama3" && is("llama")) {
      read_llama3_scaling(base, channels / 2);
    } else if (scaling != "default") {
      type.refuse(fmt::format("the RoPE scaling {:?}", scaling));
    }
  }

  void record_scaling(const std::string& type, double factor) {
    model_.metadata.set_text(key("rope.scaling.type"), type);
    model_.metadata.set_real(key("rope.scaling.factor"), factor);
  }

  std::size_t original_context() const {
    constexpr std::string_view kName = "original_max_position_embeddings";
    return size_at(text_[kName].or_else(rope_[kName]), context_);
  }

  void read_yarn() {
    const std::size_t original = record("rope.scaling.original_context_length", original_context());
    const double factor =
        positive_at(rope_["factor"], static_cast<double>(context_) / static_cast<double>(original));
    record_scaling("yarn", factor);
    // GGUF readers assume the paper's constants in these architectures.
    const std::array<std::pair<std::string_view, double>, 4> constants = {{
        {"beta_fast", 32},
        {"beta_slow", 1},
        {"mscale_all_dim", 0},
        {"attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0))},
    }};
    for (const auto& [name, usual] : constants) {
      if (std::abs(rope_[name].real(usual) - usual) > 1e-4) {
        rope_[name].refuse("YaRN constants of its own");
      }
    }
    if (!rope_["truncate"].boolean(true)) {
      rope_["truncate"].refuse("YaRN constants of its own");
    }
  }

  // Pairs that turn often within the original context keep their frequency, those that turn
  // seldom are slowed by the whole factor, and the ones between are blended.
  void read_llama3_scaling(double base, std::size_t pairs) {
    const double factor = positive_at(rope_["factor"]);
    const double few_turns = positive_at(rope_["low_freq_factor"], 1);
    const double many_turns = positive_at(rope_["high_freq_factor"], 4);
    const double turns_of_first = static_cast<double>(original_context()) / (2 * std::numbers::pi);
    for (std::size_t pair = 0; pair < pairs; ++pair) {
      const double turns =
          turns_of_first / std::pow(base, static_cast<double>(pair) / static_cast<double>(pairs));
      double kept = turns > few_turns ? 1 : 0;
      if (turns > few_turns && turns < many_turns) {
        kept = (turns - few_turns) / (many_turns - few_turns);
      }
      model_.rope_divisors.push_back(static_cast<float>(1 / std::lerp(1 / factor, 1.0, kept)));
    }
  }

  void read_rope_sections() {
    std::vector<std::int64_t> sections;
    for (const JsonValue& section : rope_["mrope_section"].elements()) {
      sections.push_back(static_cast<std::int64_t>(section.count()));
    }
    if (sections.empty()) {
      sections = {11, 11, 10};
    }
    sections.resize(4);
    model_.metadata.set_integers(key("rope.dimension_sections"), std::move(sections));
  }

  // GGUF stores only the interval, so a list of layer types must follow one.
  std::size_t attention_interval() const {
    const std::vector<JsonValue> types = text_["layer_types"].elements();
    if (types.empty()) {
      return size_at(text_["full_attention_interval"], 4);
    }
    if (types.size() != model_.layers) {
      text_["layer_types"].reject("one entry for each layer");
    }
    std::size_t interval = 1;
    while (interval <= types.size() && types[interval - 1].text() != "full_attention") {
      ++interval;
    }
    for (std::size_t layer = 0; layer < types.size(); ++layer) {
      const bool is_attention = (layer + 1) % interval == 0;
      if (types[layer].text() != (is_attention ? "full_attention" : "linear_attention")) {
        types[layer].refuse("an irregular order of layer types");
      }
    }
    return interval;
  }

  void read_delta_net() {
    ModelConfig::DeltaNet& net = model_.delta_net;
    net.attention_interval = record("full_attention_interval", attention_interval());
    net.taps = record("ssm.conv_kernel", size_at(text_["linear_conv_kernel_dim"], 4));
    net.head_size = record("ssm.state_size", size_at(text_["linear_key_head_dim"], 128));
    net.key_heads = record("ssm.group_count", size_at(text_["linear_num_key_heads"], 16));
    net.value_heads = record("ssm.time_step_rank", size_at(text_["linear_num_value_heads"], 32));
    record("ssm.inner_size", net.value_heads * net.head_size);
    if (size_at(text_["linear_value_head_dim"], 128) != net.head_size) {
      text_["linear_value_head_dim"].refuse("delta net keys and values of different sizes");
    }
    if (net.value_heads % net.key_heads != 0) {
      text_["linear_num_key_heads"].reject("a divisor of linear_num_value_heads");
    }
  }

  JsonValue root_;
  JsonValue text_;
  JsonValue rope_;
  const Family& family_;
  std::size_t context_ = 0;
  ModelConfig model_;
};

}  // namespace

JsonValue text_config(const JsonValue& config) {
  return config["text_config"].or_else(config);
}

ModelConfig read_model_config(const JsonValue& config) {
  return ConfigReader(config).read();
}

}  // namespace cairn
