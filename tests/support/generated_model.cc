#include "support/generated_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "support/generated_vocabulary.h"
#include "weights/gguf_writer.h"
#include "weights/model_file.h"
#include "weights/quantization.h"

namespace cairn {
namespace {

constexpr std::size_t kConvolutionTaps = 4;
constexpr float kQueryGain = 1.5F;
constexpr float kLogitDeviation = 2.0F;

std::size_t rope_dims(const ModelRecipe& recipe) {
  return recipe.rope_dims == 0 ? recipe.head_size : recipe.rope_dims;
}

Metadata describe(const ModelRecipe& recipe) {
  Metadata metadata;
  metadata.set_text("general.architecture", recipe.architecture);
  metadata.set_text("general.name", "generated-" + recipe.architecture);
  const std::string prefix = recipe.architecture + ".";
  metadata.set_count(prefix + "block_count", recipe.layers);
  metadata.set_count(prefix + "context_length", recipe.context_length);
  metadata.set_count(prefix + "embedding_length", recipe.width);
  metadata.set_count(prefix + "feed_forward_length", recipe.ffn_width);
  metadata.set_count(prefix + "attention.head_count", recipe.heads);
  metadata.set_count(prefix + "attention.head_count_kv", recipe.kv_heads);
  metadata.set_count(prefix + "attention.key_length", recipe.head_size);
  metadata.set_count(prefix + "attention.value_length", recipe.head_size);
  metadata.set_real(prefix + "attention.layer_norm_rms_epsilon", 1e-6);
  metadata.set_count(prefix + "rope.dimension_count", rope_dims(recipe));
  metadata.set_real(prefix + "rope.freq_base", recipe.rope_base);
  if (recipe.rope_scaling == "linear" || recipe.rope_scaling == "yarn") {
    metadata.set_text(prefix + "rope.scaling.type", recipe.rope_scaling);
    metadata.set_real(prefix + "rope.scaling.factor", recipe.rope_factor);
  }
  if (recipe.rope_scaling == "yarn") {
    metadata.set_count(prefix + "rope.scaling.original_context_length",
                       recipe.rope_original_context);
  }
  if (recipe.architecture == "qwen35") {
    const auto pairs = static_cast<std::int64_t>(rope_dims(recipe) / 2);
    metadata.set_integers(prefix + "rope.dimension_sections",
                          {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
    metadata.set_count(prefix + "full_attention_interval", recipe.attention_interval);
    metadata.set_count(prefix + "ssm.conv_kernel", kConvolutionTaps);
    metadata.set_count(prefix + "ssm.state_size", recipe.delta_head_size);
    metadata.set_count(prefix + "ssm.group_count", recipe.delta_key_heads);
    metadata.set_count(prefix + "ssm.time_step_rank", recipe.delta_value_heads);
    metadata.set_count(prefix + "ssm.inner_size",
                       recipe.delta_value_heads * recipe.delta_head_size);
  }
  add_generated_vocabulary(metadata, recipe.vocabulary_size);
  if (!recipe.chat_template.empty()) {
    metadata.set_text("tokenizer.chat_template", recipe.chat_template);
  }
  return metadata;
}

// Llama 3's divisors: 1 for short wavelengths, the whole factor for long ones, a blend between.
std::vector<float> frequency_divisors(const ModelRecipe& recipe) {
  std::vector<float> divisors(rope_dims(recipe) / 2);
  for (std::size_t pair = 0; pair < divisors.size(); ++pair) {
    const double exponent = static_cast<double>(pair) / static_cast<double>(divisors.size());
    const double turns = static_cast<double>(recipe.rope_original_context) /
                         (2 * std::numbers::pi * std::pow(recipe.rope_base, exponent));
    const double kept = std::clamp((turns - 1) / 3, 0.0, 1.0);
    divisors[pair] = static_cast<float>(1 / std::lerp(1 / recipe.rope_factor, 1.0, kept));
  }
  return divisors;
}

class Generator {
 public:
  explicit Generator(const ModelRecipe& recipe) : recipe_(recipe), random_(recipe.seed) {
    add_ends();
    for (std::size_t layer = 0; layer < recipe.layers; ++layer) {
      add_layer(layer);
    }
  }

  void write(const std::filesystem::path& path) {
    Metadata metadata = describe(recipe_);
    if (recipe_.quantization.empty()) {
      assign_type(recipe_.weight_type, plans_);
    } else if (const Quantization* mix = find_quantization(recipe_.quantization)) {
      assign_types(*mix, metadata, plans_);
    } else {
      fail(ErrorCode::kInvalidArgument, "no quantisation tag {}", recipe_.quantization);
    }
    GgufWriter writer(path, metadata, plans_);
    for (std::size_t index = 0; index < plans_.size(); ++index) {
      const TensorPlan& plan = plans_[index];
      const auto& [values, deviation] = contents_[index];
      if (!values.empty()) {
        writer.append(std::as_bytes(std::span(values)));
      } else if (recipe_.distinct_rows == 0) {
        writer.append(random_rows(plan, plan.rows(), deviation));
      } else {
        writer.append(reused_rows(plan, deviation));
      }
    }
    writer.commit();
  }

 private:
  // A vector's values, or else the standard deviation of a matrix that is drawn when written.
  struct Contents {
    std::vector<float> values;
    float deviation = 0;
  };

  std::vector<float> normal(std::size_t count, float mean, float deviation) {
    std::normal_distribution<float> distribution(mean, deviation);
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return distribution(random_); });
    return values;
  }

  std::vector<std::byte> random_rows(const TensorPlan& plan, std::size_t rows, float deviation) {
    std::vector<std::byte> encoded(rows * plan.row_bytes());
    encode_rows(plan.type, normal(rows * plan.columns(), 0, deviation), plan.columns(),
                encoded.data());
    return encoded;
  }

  std::vector<std::byte> reused_rows(const TensorPlan& plan, float deviation) {
    std::vector<std::byte>& pool = pools_[{plan.type, plan.columns(), deviation}];
    if (pool.empty()) {
      pool = random_rows(plan, recipe_.distinct_rows, deviation);
    }
    const std::size_t row_bytes = plan.row_bytes();
    std::vector<std::byte> encoded(plan.rows() * row_bytes);
    for (std::size_t row = 0; row < plan.rows(); ++row) {
      std::copy_n(&pool[random_() % recipe_.distinct_rows * row_bytes], row_bytes,
                  &encoded[row * row_bytes]);
    }
    return encoded;
  }

  void add_vector(const std::string& name, std::vector<float> values) {
    plans_.push_back({prefix_ + name, GGML_TYPE_F32, {values.size(), 1, 1, 1}});
    contents_.push_back({std::move(values)});
  }

  void add_norm(const std::string& name, std::size_t size, float gain = 1) {
    add_vector(name + ".weight", normal(size, gain, 0.25F * gain));
  }

  void add_bias(const std::string& name, std::size_t size) {
    add_vector(name + ".bias", normal(size, 0, 0.4F));
  }

  // Its outputs are `gain` times as large as its inputs.
  void add_matrix(const std::string& name, std::size_t columns, std::size_t rows, float gain = 1) {
    plans_.push_back({prefix_ + name + ".weight", GGML_TYPE_F32, {columns, rows, 1, 1}});
    contents_.push_back({{}, gain / std::sqrt(static_cast<float>(columns))});
  }

  void add_ends() {
    const float unit_entries = std::sqrt(static_cast<float>(recipe_.width));
    add_matrix("token_embd", recipe_.width, recipe_.vocabulary_size, unit_entries);
    if (!recipe_.tied_output) {
      add_matrix("output", recipe_.width, recipe_.vocabulary_size, unit_entries);
    }
    // Random signs keep a tied model from always predicting its input token.
    add_vector("output_norm.weight", normal(recipe_.width, 0, kLogitDeviation / unit_entries));
    if (recipe_.rope_scaling == "llama3") {
      add_vector("rope_freqs.weight", frequency_divisors(recipe_));
    }
  }

  void add_layer(std::size_t layer) {
    prefix_ = fmt::format("blk.{}.", layer);
    const bool hybrid = recipe_.architecture == "qwen35";
    add_norm("attn_norm", recipe_.width);
    if (hybrid && (layer + 1) % recipe_.attention_interval != 0) {
      add_delta_net();
    } else {
      add_attention();
    }
    add_norm(hybrid ? "post_attention_norm" : "ffn_norm", recipe_.width);
    add_matrix("ffn_gate", recipe_.width, recipe_.ffn_width);
    add_matrix("ffn_up", recipe_.width, recipe_.ffn_width);
    add_matrix("ffn_down", recipe_.ffn_width, recipe_.width);
  }

  void add_attention() {
    const std::size_t queries = recipe_.heads * recipe_.head_size;
    const std::size_t keys = recipe_.kv_heads * recipe_.head_size;
    const bool gated = recipe_.architecture == "qwen35";
    const bool normed = gated || recipe_.architecture == "qwen3";
    add_matrix("attn_q", recipe_.width, gated ? 2 * queries : queries, normed ? 1 : kQueryGain);
    add_matrix("attn_k", recipe_.width, keys);
    add_matrix("attn_v", recipe_.width, keys);
    add_matrix("attn_output", queries, recipe_.width);
    if (normed) {
      add_norm("attn_q_norm", recipe_.head_size, kQueryGain);
      add_norm("attn_k_norm", recipe_.head_size);
    }
    const bool all_biases = recipe_.architecture == "llama" && recipe_.attention_biases;
    if (all_biases || recipe_.architecture == "qwen2") {
      add_bias("attn_q", queries);
      add_bias("attn_k", keys);
      add_bias("attn_v", keys);
    }
    if (all_biases) {
      add_bias("attn_output", recipe_.width);
    }
  }

  void add_delta_net() {
    const std::size_t heads = recipe_.delta_value_heads;
    const std::size_t values = heads * recipe_.delta_head_size;
    const std::size_t channels = 2 * recipe_.delta_key_heads * recipe_.delta_head_size + values;
    add_matrix("attn_qkv", recipe_.width, channels);
    add_matrix("attn_gate", recipe_.width, values);
    add_matrix("ssm_conv1d", kConvolutionTaps, channels);
    add_matrix("ssm_alpha", recipe_.width, heads);
    add_matrix("ssm_beta", recipe_.width, heads);
    add_bias("ssm_dt", heads);
    // Heads remember from a few tokens to about a hundred.
    std::vector<float> decay_rates = normal(heads, -2.5F, 1.2F);
    for (float& rate : decay_rates) {
      rate = -std::exp(rate);
    }
    add_vector("ssm_a", std::move(decay_rates));
    add_norm("ssm_norm", recipe_.delta_head_size);
    add_matrix("ssm_out", values, recipe_.width);
  }

  const ModelRecipe& recipe_;
  std::mt19937_64 random_;
  std::string prefix_;
  std::vector<TensorPlan> plans_;
  std::vector<Contents> contents_;
  std::map<std::tuple<ggml_type, std::size_t, float>, std::vector<std::byte>> pools_;
};

}  // namespace

void write_generated_model(const ModelRecipe& recipe, const std::filesystem::path& path) {
  Generator(recipe).write(path);
}

void write_dequantised_copy(const std::filesystem::path& from, const std::filesystem::path& to) {
  const ModelFile source(from);
  Metadata metadata = source.metadata();
  metadata.set_count("general.file_type", 0);
  for (const char* key : {"split.no", "split.count", "split.tensors.count"}) {
    metadata.erase(key);
  }
  std::vector<TensorPlan> plans;
  for (const Tensor& tensor : source.tensors()) {
    plans.push_back({tensor.name, GGML_TYPE_F32, tensor.shape});
  }
  GgufWriter writer(to, metadata, plans);
  for (const Tensor& tensor : source.tensors()) {
    const std::vector<float> values = decode_tensor(tensor);
    writer.append(std::as_bytes(std::span(values)));
  }
  writer.commit();
}

}  // namespace cairn
