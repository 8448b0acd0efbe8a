#include "support/generated_model.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "base/error.h"
#include "support/generated_metadata.h"
#include "support/random_weights.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

constexpr float kQueryGain = 1.5F;
constexpr float kLogitDeviation = 2.0F;
// The last expert that a token takes then weighs little, so it matters little when rounding picks
// the next one instead.
constexpr float kRouterGain = 2.5F;

float root_of(std::size_t size) {
  return std::sqrt(static_cast<float>(size));
}

// Llama 3's divisors: 1 for short wavelengths, the whole factor for long ones, a blend between.
std::vector<float> frequency_divisors(const ModelRecipe& recipe) {
  std::vector<float> divisors(recipe.turned_channels() / 2);
  for (std::size_t pair = 0; pair < divisors.size(); ++pair) {
    const double exponent = static_cast<double>(pair) / static_cast<double>(divisors.size());
    const double turns = static_cast<double>(recipe.rope_original_context) /
                         (2 * std::numbers::pi * std::pow(recipe.rope_base, exponent));
    const double kept = std::clamp((turns - 1) / 3, 0.0, 1.0);
    divisors[pair] = static_cast<float>(1 / std::lerp(1 / recipe.rope_factor, 1.0, kept));
  }
  return divisors;
}

// Gemma 4's full layers turn only a quarter of their pairs.
std::vector<float> gemma4_divisors(const ModelRecipe& recipe) {
  std::vector<float> divisors(recipe.head_size / 2, 1e30F);
  std::fill_n(divisors.begin(), divisors.size() / 4, 1.0F);
  return divisors;
}

class Generator : public RandomWeights {
 public:
  explicit Generator(const ModelRecipe& recipe) : RandomWeights(recipe), recipe_(recipe) {
    add_ends();
    for (std::size_t layer = 0; layer < recipe.layers; ++layer) {
      set_prefix(fmt::format("blk.{}.", layer));
      add_layer(layer);
    }
  }

 private:
  bool is_gemma4() const { return recipe_.architecture == "gemma4"; }

  void add_ends() {
    // The first layer gets entries near 1, which Gemma scales up to itself.
    const float gain = recipe_.is_gemma() ? 1 : root_of(recipe_.width);
    add_matrix("token_embd", recipe_.width, recipe_.vocabulary_size, gain);
    if (!recipe_.tied_output) {
      add_matrix("output", recipe_.width, recipe_.vocabulary_size, gain);
    }
    // Random signs keep a tied model from always predicting its input token.
    if (recipe_.streams == 0) {
      add_vector("output_norm.weight", normal(recipe_.width, 0, kLogitDeviation / gain));
    } else {
      // A mix keeps about half of each stream, and averages them.
      add_vector("output_hc_norm.weight", normal(all_streams(), 0, 4 * kLogitDeviation / gain));
      add_mix_weights("output_hc");
      add_matrix("per_layer_token_embd", recipe_.ngram_head_size,
                 recipe_.ngram_heads * recipe_.ngram_rows, root_of(recipe_.ngram_head_size));
    }
    if (recipe_.rope_scaling == "llama3") {
      add_vector("rope_freqs.weight", frequency_divisors(recipe_));
    } else if (is_gemma4()) {
      add_vector("rope_freqs.weight", gemma4_divisors(recipe_));
    }
    if (recipe_.layer_embedding > 0) {
      const std::size_t all = recipe_.layers * recipe_.layer_embedding;
      add_matrix("per_layer_token_embd", all, recipe_.vocabulary_size, root_of(recipe_.layers));
      add_matrix("per_layer_model_proj", recipe_.width, all);
      add_norm("per_layer_proj_norm", recipe_.layer_embedding);
    }
  }

  std::size_t all_streams() const { return recipe_.streams * recipe_.width; }

  void add_mix_weights(const std::string& name) {
    add_matrix(name + "_down", all_streams(), recipe_.low_rank, 4);
    add_matrix(name + "_up", recipe_.low_rank, all_streams());
  }

  // What a block reads the residual through.
  void add_entry(const std::string& norm, const std::string& mix) {
    if (recipe_.streams == 0) {
      add_norm(norm, recipe_.width);
      return;
    }
    add_norm(mix + "_norm", all_streams(), 2);
    add_mix_weights(mix);
    add_matrix(mix + "_inject", all_streams(), recipe_.streams, 2);
  }

  void add_ngram_embedding() {
    const std::size_t inputs = recipe_.ngram_heads * recipe_.ngram_head_size;
    add_matrix("ple_key", inputs, all_streams());
    add_matrix("ple_value", inputs, recipe_.width);
    for (const char* name : {"ple_norm_key", "ple_norm_query", "ple_norm_conv"}) {
      add_norm(name, all_streams());
    }
    add_matrix("ple_conv1d", kConvolutionTaps, all_streams());
  }

  void add_indexer() {
    add_matrix("indexer.q_proj", recipe_.width, recipe_.index_heads * recipe_.index_head_size);
    add_matrix("indexer.k_proj", recipe_.width, recipe_.index_head_size);
    add_norm("indexer.q_norm", recipe_.index_head_size);
    add_norm("indexer.k_norm", recipe_.index_head_size);
  }

  void add_layer(std::size_t layer) {
    add_entry("attn_norm", "hc_attn");
    if (recipe_.streams > 0 && layer == 0) {
      add_ngram_embedding();
    }
    if (recipe_.streams > 0 && recipe_.is_full(layer)) {
      add_indexer();
    }
    if (recipe_.is_hybrid() && !recipe_.is_full(layer)) {
      add_delta_net();
    } else {
      add_attention(layer);
    }
    add_entry(recipe_.is_hybrid() ? "post_attention_norm" : "ffn_norm", "hc_ffn");
    if (recipe_.experts > 0) {
      add_experts();
    }
    if (recipe_.experts == 0 || recipe_.is_gemma()) {
      add_feed_forward("", recipe_.ffn_width_in(layer));
    } else if (recipe_.is_hybrid()) {
      add_matrix("ffn_gate_inp_shexp", recipe_.width, 1);
      add_feed_forward("_shexp", recipe_.ffn_width);
    }
    if (recipe_.is_gemma()) {
      add_gemma_parts();
    }
  }

  void add_feed_forward(const std::string& suffix, std::size_t width) {
    add_matrix("ffn_gate" + suffix, recipe_.width, width);
    add_matrix("ffn_up" + suffix, recipe_.width, width);
    add_matrix("ffn_down" + suffix, width, recipe_.width);
  }

  void add_experts() {
    const std::size_t width = recipe_.expert_width;
    add_matrix("ffn_gate_inp", recipe_.width, recipe_.experts, kRouterGain);
    if (recipe_.fused_experts) {
      add_matrix("ffn_gate_up_exps", recipe_.width, 2 * width, 1, recipe_.experts);
    } else {
      add_matrix("ffn_gate_exps", recipe_.width, width, 1, recipe_.experts);
      add_matrix("ffn_up_exps", recipe_.width, width, 1, recipe_.experts);
    }
    add_matrix("ffn_down_exps", width, recipe_.width, 1, recipe_.experts);
  }

  void add_gemma_parts() {
    // Blocks as strong as the stream itself would amplify rounding from layer to layer.
    constexpr float kBlockGain = 0.5F;
    const std::size_t width = recipe_.width;
    add_norm("post_attention_norm", width, kBlockGain);
    add_norm("post_ffw_norm", width, kBlockGain);
    if (recipe_.experts > 0) {
      add_vector("ffn_gate_inp.scale", normal(width, root_of(width), root_of(width) / 4));
      add_vector("ffn_down_exps.scale", normal(recipe_.experts, 1, 0.25F));
      for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) {
        add_norm(name, width);
      }
    }
    if (recipe_.layer_embedding > 0) {
      add_matrix("inp_gate", width, recipe_.layer_embedding);
      add_matrix("proj", recipe_.layer_embedding, width);
      add_norm("post_norm", width, kBlockGain);
    }
    if (is_gemma4()) {
      add_vector("layer_output_scale.weight", normal(1, 0.85F, 0.05F));
    }
  }

  void add_attention(std::size_t layer) {
    const std::size_t head_size = recipe_.head_size_in(layer);
    const std::size_t queries = recipe_.heads * head_size;
    const std::size_t query_rows = recipe_.is_hybrid() ? 2 * queries : queries;
    const std::size_t keys = recipe_.kv_heads_in(layer) * head_size;
    const bool normed = recipe_.architecture != "llama" && recipe_.architecture != "qwen2";
    // One sharing layer keeps the tensors that it does not need, as published files do.
    const bool stores = !recipe_.shares(layer) || layer + 1 == recipe_.layers;
    if (recipe_.fused_attention) {
      add_matrix("attn_qkv", recipe_.width, query_rows + 2 * keys);
    } else {
      add_matrix("attn_q", recipe_.width, query_rows, normed ? 1 : kQueryGain);
    }
    if (stores && !recipe_.fused_attention) {
      add_matrix("attn_k", recipe_.width, keys);
      if (!recipe_.keys_as_values || recipe_.slides(layer)) {
        add_matrix("attn_v", recipe_.width, keys);
      }
    }
    add_matrix("attn_output", queries, recipe_.width);
    if (normed) {
      // Gemma 4 does not scale its scores.
      add_norm("attn_q_norm", head_size, kQueryGain / (is_gemma4() ? root_of(head_size) : 1));
    }
    if (normed && stores) {
      add_norm("attn_k_norm", head_size);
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
};

}  // namespace

void write_generated_model(const ModelRecipe& recipe, const std::filesystem::path& path) {
  Generator(recipe).write(path, generated_metadata(recipe));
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
