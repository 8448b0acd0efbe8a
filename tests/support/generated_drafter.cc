#include "support/generated_drafter.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

constexpr std::size_t kLeastRealWidth = 1024;
constexpr std::size_t kRank = 32;
constexpr std::size_t kTaps = 3;
constexpr std::size_t kGroupSize = 16;

class DrafterGenerator {
 public:
  DrafterGenerator(const ModelFile& target, ggml_type type)
      : target_(target),
        type_(type),
        target_prefix_(target.metadata().text("general.architecture") + "."),
        target_layers_(target_size("block_count")),
        target_width_(target_size("embedding_length")),
        vocabulary_(target.find_tensor("token_embd.weight")->rows()),
        real_size_(target_width_ >= kLeastRealWidth),
        width_(target_width_) {}

  EditableModel take() { return std::move(model_); }

  // The block is the target's last layer with its values moved round, so it suits any target.
  void add_mtp(bool sidecar) {
    model_ = EditableModel(target_);
    model_.metadata.set_count(target_prefix_ + "block_count", target_layers_ + 1);
    model_.metadata.set_count(target_prefix_ + "nextn_predict_layers", 1);
    if (sidecar) {
      std::erase_if(model_.tensors,
                    [](const auto& item) { return item.first.starts_with("blk."); });
    }
    const std::string last = fmt::format("blk.{}.", target_layers_ - 1);
    prefix_ = fmt::format("blk.{}.", target_layers_);
    for (const Tensor& tensor : target_.tensors()) {
      if (tensor.name.starts_with(last)) {
        std::vector<std::byte> bytes(tensor.bytes.size());
        const std::size_t shift =
            tensor.rows() > 1 ? tensor.row_bytes() : ggml_type_size(tensor.type);
        std::ranges::rotate_copy(tensor.bytes, tensor.bytes.subspan(shift).begin(), bytes.begin());
        model_.set({prefix_ + tensor.name.substr(last.size()), tensor.type, tensor.shape}, bytes);
      }
    }
    add_matrix("nextn.eh_proj", 2 * width_, width_);
    add_norm("nextn.enorm", width_);
    const Tensor* mix = target_.find_tensor("output_hc_up.weight");
    if (mix == nullptr) {
      add_norm("nextn.hnorm", width_);
      add_head_norm("nextn.shared_head_norm");
      return;
    }
    const std::size_t all_streams = mix->rows();
    add_norm("nextn.hnorm", all_streams);
    add_random("nextn.hc_head_norm.weight", all_streams, 1, 0,
               8 / std::sqrt(static_cast<float>(width_)));
    add_matrix("nextn.hc_head_down", all_streams, mix->columns());
    add_matrix("nextn.hc_head_up", mix->columns(), all_streams);
  }

  void add_assistant() {
    const std::vector<std::int64_t> windowed = {1, 1, 0};
    const std::size_t heads = target_size("attention.head_count");
    width_ = real_size_ ? 256 : 64;
    describe("gemma4-assistant", windowed.size());
    set_count("embedding_length_out", target_width_);
    set_count("nextn_predict_layers", windowed.size());
    set_count("attention.head_count", heads);
    for (const char* key :
         {"attention.key_length", "attention.key_length_swa", "attention.sliding_window"}) {
      set_count(key, target_size(key));
    }
    set_count("attention.head_count_kv", 1);
    set_flags("attention.sliding_window_pattern", windowed);
    copy_rope();
    add_table("token_embd", width_, vocabulary_);
    add_head_norm("output_norm");
    add_matrix("nextn.pre_projection", 2 * target_width_, width_);
    add_matrix("nextn.post_projection", width_, target_width_, 4);
    for (std::size_t layer = 0; layer < windowed.size(); ++layer) {
      prefix_ = fmt::format("blk.{}.", layer);
      const std::size_t size =
          target_size(windowed[layer] != 0 ? "attention.key_length_swa" : "attention.key_length");
      add_norm("attn_norm", width_);
      add_matrix("attn_q", width_, heads * size);
      add_norm("attn_q_norm", size, 2 / std::sqrt(static_cast<float>(size)));
      add_matrix("attn_output", heads * size, width_);
      add_norm("post_attention_norm", width_);
      add_feed_forward();
      add_norm("post_ffw_norm", width_);
      add_norm("layer_output_scale", 1, 0.7F);
    }
  }

  void add_eagle3(bool normed) {
    width_ = normed ? target_width_ + 32 : target_width_;
    describe("eagle3", 1);
    const auto last = static_cast<std::int64_t>(target_layers_) - 1;
    model_.metadata.set_integers("eagle3.target_layers", {last / 4, (last + 1) / 2, last});
    set_count("target_hidden_size", target_width_);
    add_matrix("fc", 3 * target_width_, width_);
    add_head_norm("output_norm");
    if (normed) {
      model_.metadata.set_boolean("eagle3.norm_before_residual", true);
      model_.metadata.set_boolean("eagle3.norm_before_fc", true);
      add_norm("enc.output_norm", 3 * target_width_);
      add_table("token_embd", width_, vocabulary_);
      add_table("output", width_, vocabulary_);
    } else {
      add_reduced_head();
    }
    prefix_ = "blk.0.";
    add_norm("attn_norm_2", width_);
    add_attention(2 * width_);
    add_feed_forward();
  }

  void add_dflash(bool convolutions) {
    const std::size_t layers = real_size_ ? 5 : 2;
    describe("dflash", layers);
    set_count("block_size", real_size_ ? 16 : 6);
    model_.metadata.set_count("tokenizer.ggml.mask_token_id", vocabulary_ - 2);
    std::vector<std::int64_t> taps(layers);
    for (std::size_t tap = 0; tap < layers; ++tap) {
      taps[tap] = static_cast<std::int64_t>(1 + tap * (target_layers_ - 2) / (layers - 1));
    }
    model_.metadata.set_integers("dflash.target_layers", taps);
    add_matrix("fc", taps.size() * width_, width_);
    add_norm("enc.output_norm", width_);
    add_head_norm("output_norm");
    for (std::size_t layer = 0; layer < layers; ++layer) {
      prefix_ = fmt::format("blk.{}.", layer);
      add_attention(width_);
      add_norm("attn_q_norm", head_size(), 1.5F);
      add_norm("attn_k_norm", head_size());
      add_feed_forward();
      if (convolutions) {
        add_convolution("attn");
        add_convolution("ffn");
      }
    }
    prefix_.clear();
  }

  void add_windows() {
    std::vector<std::int64_t> taps = model_.metadata.integers("dflash.target_layers");
    taps.at(1) = static_cast<std::int64_t>(target_layers_);
    model_.metadata.set_integers("dflash.target_layers", taps);
    std::vector<std::int64_t> windowed = {1};
    windowed.resize(taps.size());
    set_count("attention.sliding_window", 24);
    set_flags("attention.sliding_window_pattern", windowed);
  }

  void add_selector() {
    set_count("conv_kernel_size", kTaps);
    set_count("conv_group_size", kGroupSize);
    set_count("selector_rank", kRank);
    set_count("selector_top_k", 8);
    model_.metadata.set_real("dflash.embedding_scale", 1.5);
    model_.metadata.set_real("dflash.logit_scale", 0.75);
    model_.metadata.set_real("dflash.final_logit_softcapping", 6);
    add_table("selector_predecessor", kRank, vocabulary_);
    add_table("selector_successor", kRank, vocabulary_);
    add_matrix("selector_hidden", width_, kRank);
  }

  void add_markov_head(bool reduced) {
    add_table("markov_w1", kRank, vocabulary_);
    add_matrix("markov_w2", kRank, reduced ? add_reduced_head() : vocabulary_);
    if (reduced) {
      model_.metadata.set_boolean("dflash.sample_from_anchor", false);
    } else {
      add_matrix("conf_proj", width_ + kRank, 1, 2);
      add_random("conf_proj.bias", 1, 1, 1, 0.1F);
    }
  }

 private:
  std::size_t target_size(const char* key) const {
    return static_cast<std::size_t>(target_.metadata().integer(target_prefix_ + key));
  }
  std::size_t heads() const { return real_size_ ? 16 : 4; }
  std::size_t head_size() const { return real_size_ ? 128 : 64; }
  std::size_t ffn_width() const { return real_size_ ? 3 * width_ : 160; }

  std::string own_key(const char* key) const {
    return model_.metadata.text("general.architecture") + "." + key;
  }
  void set_count(const char* key, std::size_t value) {
    model_.metadata.set_count(own_key(key), value);
  }
  void set_flags(const char* key, const std::vector<std::int64_t>& flags) {
    model_.metadata.set(own_key(key), {GGUF_TYPE_BOOL, flags});
  }

  void describe(const char* architecture, std::size_t layers) {
    for (const auto& [key, value] : target_.metadata().entries()) {
      if (key.starts_with("tokenizer.")) {
        model_.metadata.set(key, value);
      }
    }
    model_.metadata.set_text("general.architecture", architecture);
    set_count("block_count", layers);
    set_count("context_length", target_size("context_length"));
    set_count("embedding_length", width_);
    set_count("feed_forward_length", ffn_width());
    set_count("attention.head_count", heads());
    set_count("attention.head_count_kv", heads() / 2);
    set_count("attention.key_length", head_size());
    model_.metadata.set_real(own_key("attention.layer_norm_rms_epsilon"), 1e-5);
    model_.metadata.set_real(own_key("rope.freq_base"), 5000);
  }

  void copy_rope() {
    for (const auto& [key, value] : target_.metadata().entries()) {
      if (key.starts_with(target_prefix_ + "rope.")) {
        model_.metadata.set(own_key(key.c_str() + target_prefix_.size()), value);
      }
    }
    if (const Tensor* divisors = target_.find_tensor("rope_freqs.weight")) {
      model_.set({divisors->name, divisors->type, divisors->shape}, divisors->bytes);
    }
  }

  void add_random(const std::string& name, std::size_t columns, std::size_t rows, float mean,
                  float deviation, ggml_type type = GGML_TYPE_F32) {
    std::normal_distribution<float> normal(mean, deviation);
    model_.set(
        prefix_ + name, columns, rows, [&](std::size_t, std::size_t) { return normal(random_); },
        type);
  }
  void add_norm(const std::string& name, std::size_t size, float gain = 1) {
    add_random(name + ".weight", size, 1, gain, 0.25F * gain);
  }
  // With a head of unit entries, logits have a standard deviation of 2.
  void add_head_norm(const std::string& name) {
    add_random(name + ".weight", width_, 1, 0, 2 / std::sqrt(static_cast<float>(width_)));
  }
  void add_table(const std::string& name, std::size_t columns, std::size_t rows) {
    add_random(name + ".weight", columns, rows, 0, 1, type_);
  }
  void add_matrix(const std::string& name, std::size_t columns, std::size_t rows, float gain = 1) {
    add_random(name + ".weight", columns, rows, 0, gain / std::sqrt(static_cast<float>(columns)),
               type_);
  }

  // Returns its rows.
  std::size_t add_reduced_head() {
    std::vector<std::int64_t> tokens(vocabulary_);
    std::iota(tokens.begin(), tokens.end(), 0);
    std::ranges::shuffle(tokens, random_);
    tokens.resize(std::min<std::size_t>(32000, vocabulary_ * 2 / 3));
    model_.set({"d2t", GGML_TYPE_I64, {tokens.size(), 1, 1, 1}}, std::as_bytes(std::span(tokens)));
    add_table("output", width_, tokens.size());
    return tokens.size();
  }

  void add_attention(std::size_t inputs) {
    add_norm("attn_norm", width_);
    add_matrix("attn_q", inputs, heads() * head_size(), 1.5F);
    add_matrix("attn_k", inputs, heads() / 2 * head_size());
    add_matrix("attn_v", inputs, heads() / 2 * head_size());
    add_matrix("attn_output", heads() * head_size(), width_, 2);
  }

  void add_feed_forward() {
    add_norm("ffn_norm", width_);
    add_matrix("ffn_gate", width_, ffn_width());
    add_matrix("ffn_up", width_, ffn_width());
    add_matrix("ffn_down", ffn_width(), width_);
  }

  void add_convolution(const std::string& block) {
    add_random(block + "_conv_base", width_, 2 * kTaps, 0.3F, 0.3F);
    model_.tensors.at(prefix_ + block + "_conv_base").plan.shape = {width_, kTaps, 2, 1};
    add_matrix(block + "_conv_proj", width_, 2 * kTaps * width_ / kGroupSize, 0.3F);
  }

  const ModelFile& target_;
  ggml_type type_;
  std::string target_prefix_;
  std::size_t target_layers_;
  std::size_t target_width_;
  std::size_t vocabulary_;
  bool real_size_;  // The sizes of published drafters, for benchmarks.
  std::size_t width_;
  std::mt19937_64 random_{7};
  std::string prefix_;
  EditableModel model_;
};

}  // namespace

EditableModel generated_drafter(std::string_view shape, const ModelFile& target, ggml_type type) {
  DrafterGenerator generator(target, type);
  if (shape == "mtp" || shape == "mtp-sidecar") {
    generator.add_mtp(shape != "mtp");
  } else if (shape == "assistant") {
    generator.add_assistant();
  } else if (shape == "eagle3" || shape == "eagle3-normed") {
    generator.add_eagle3(shape != "eagle3");
  } else if (shape == "dflash") {
    generator.add_dflash(false);
  } else if (shape == "dflash-windows") {
    generator.add_dflash(false);
    generator.add_windows();
  } else if (shape == "dflash2") {
    generator.add_dflash(true);
    generator.add_selector();
  } else if (shape == "dspark" || shape == "dspark-reduced") {
    generator.add_dflash(false);
    generator.add_markov_head(shape != "dspark");
  } else {
    fail(ErrorCode::kInvalidArgument, "no drafter shape {}; see support/generated_drafter.h",
         shape);
  }
  return generator.take();
}

}  // namespace cairn
