#include "weights/convert/tensor_map.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <string_view>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

// The vision tower, the multi-token predictor, and tables that are computed at load.
bool is_dispensable(std::string_view name) {
  return name.starts_with("model.visual.") || name.starts_with("visual.") ||
         name.starts_with("mtp.") || name.ends_with(".rotary_emb.inv_freq");
}

bool have_same_values(const StoredTensor& left, const StoredTensor& right) {
  if (left.dtype != right.dtype || left.bytes.size() != right.bytes.size()) {
    return false;
  }
  for (std::size_t offset = 0; offset < left.bytes.size(); offset += kMiB) {
    const std::size_t size = std::min(kMiB, left.bytes.size() - offset);
    const bool same = std::memcmp(&left.bytes[offset], &right.bytes[offset], size) == 0;
    left.file->release(left.bytes.subspan(offset, size));
    right.file->release(right.bytes.subspan(offset, size));
    if (!same) {
      return false;
    }
  }
  return true;
}

class Mapper {
 public:
  Mapper(const ModelConfig& config, const Safetensors& checkpoint)
      : config_(config), checkpoint_(checkpoint), hybrid_(config.architecture == "qwen35") {}

  std::vector<TensorMapping> map() && {
    constexpr std::string_view kNested = "model.language_model.";
    const bool nested = find(fmt::format("{}embed_tokens.weight", kNested)) != nullptr;
    const std::string root(nested ? kNested : "model.");
    source_prefix_ = root;
    add_matrix("token_embd", "embed_tokens", config_.vocabulary_size, config_.width);
    add_norm("output_norm", "norm", config_.width);
    source_prefix_.clear();
    add_output();
    for (std::size_t layer = 0; layer < config_.layers; ++layer) {
      target_prefix_ = fmt::format("blk.{}.", layer);
      source_prefix_ = fmt::format("{}layers.{}.", root, layer);
      add_layer((layer + 1) % config_.delta_net.attention_interval == 0);
    }
    refuse_leftovers();
    return std::move(mappings_);
  }

 private:
  const StoredTensor* find(const std::string& name) const {
    const auto entry = checkpoint_.tensors().find(name);
    return entry == checkpoint_.tensors().end() ? nullptr : &entry->second;
  }

  // The reference holds until the next tensor is added.
  TensorMapping& add(const std::string& target, const std::string& source,
                     const std::vector<std::size_t>& shape) {
    TensorMapping& mapping = mappings_.emplace_back();
    mapping.plan.name = target_prefix_ + target;
    mapping.plan.shape = {shape.back(), shape.size() > 1 ? shape.front() : 1, 1, 1};
    mapping.source_name = source_prefix_ + source;
    mapping.source = find(mapping.source_name);
    check_source(mapping, shape);
    used_.insert(mapping.source_name);
    return mapping;
  }

  void check_source(const TensorMapping& mapping, const std::vector<std::size_t>& shape) const {
    const StoredTensor* source = mapping.source;
    if (source == nullptr) {
      fail(ErrorCode::kBadModel,
           "{} lacks the tensor {}, which its config.json calls for; download the model again",
           checkpoint_.folder().string(), mapping.source_name);
    }
    if (!source->type) {
      fail(ErrorCode::kUnsupported,
           "{} stores the tensor {} as {:?}; get the model's F32, F16 or BF16 weights",
           source->file->path().string(), mapping.source_name, source->dtype);
    }
    if (source->shape != shape) {
      fail(ErrorCode::kBadModel,
           "the tensor {} in {} has the shape {}, but config.json calls for {}; download both "
           "from one source",
           mapping.source_name, source->file->path().string(), source->shape, shape);
    }
  }

  TensorMapping& add_matrix(const std::string& target, const std::string& source, std::size_t rows,
                            std::size_t columns) {
    return add(target + ".weight", source + ".weight", {rows, columns});
  }

  void add_linear(const std::string& target, const std::string& source, std::size_t rows,
                  std::size_t columns, bool has_bias, const Transposition& outputs = {}) {
    add_matrix(target, source, rows, columns).rows = outputs;
    if (has_bias) {
      add(target + ".bias", source + ".bias", {rows}).columns = outputs;
    }
  }

  // Qwen3.5 stores a norm's distance from one.
  void add_norm(const std::string& target, const std::string& source, std::size_t size) {
    add(target + ".weight", source + ".weight", {size}).change =
        hybrid_ ? ValueChange::kAddOne : ValueChange::kNone;
  }

  // Some tied checkpoints store the embedding a second time, as the output.
  void add_output() {
    const StoredTensor* output = find("lm_head.weight");
    if (config_.tied_output &&
        (output == nullptr || have_same_values(*output, *mappings_.front().source))) {
      used_.insert("lm_head.weight");
      return;
    }
    add_matrix("output", "lm_head", config_.vocabulary_size, config_.width);
  }

  void add_layer(bool is_attention) {
    add_norm("attn_norm", "input_layernorm", config_.width);
    if (is_attention) {
      add_attention();
    } else {
      add_delta_net();
    }
    add_norm(hybrid_ ? "post_attention_norm" : "ffn_norm", "post_attention_layernorm",
             config_.width);
    add_matrix("ffn_gate", "mlp.gate_proj", config_.ffn_width, config_.width);
    add_matrix("ffn_up", "mlp.up_proj", config_.ffn_width, config_.width);
    add_matrix("ffn_down", "mlp.down_proj", config_.width, config_.ffn_width);
  }

  void add_attention() {
    const std::size_t queries = config_.heads * config_.head_size;
    const std::size_t keys = config_.kv_heads * config_.head_size;
    // transformers rotates channel i with i + half; GGUF's llama rotates neighbours.
    const Transposition pairs =
        config_.architecture == "llama" ? Transposition{2, config_.head_size / 2} : Transposition{};
    // In the hybrid, each query head is followed by its gate.
    add_linear("attn_q", "self_attn.q_proj", hybrid_ ? 2 * queries : queries, config_.width,
               config_.qkv_biases, pairs);
    add_linear("attn_k", "self_attn.k_proj", keys, config_.width, config_.qkv_biases, pairs);
    add_linear("attn_v", "self_attn.v_proj", keys, config_.width, config_.qkv_biases);
    add_linear("attn_output", "self_attn.o_proj", config_.width, queries, config_.output_bias);
    if (hybrid_ || config_.architecture == "qwen3") {
      add_norm("attn_q_norm", "self_attn.q_norm", config_.head_size);
      add_norm("attn_k_norm", "self_attn.k_norm", config_.head_size);
    }
  }

  void add_delta_net() {
    const ModelConfig::DeltaNet& net = config_.delta_net;
    const std::size_t queries_and_keys = 2 * net.key_heads * net.head_size;
    const std::size_t values = net.value_heads * net.head_size;
    const std::size_t channels = queries_and_keys + values;
    // transformers keeps the value heads of one key head together. In GGUF, value head h reads
    // key head h % key_heads.
    const Transposition heads = {net.key_heads, net.value_heads / net.key_heads};
    const Transposition head_channels = {heads.outer, heads.inner, net.head_size};
    const Transposition after_keys = {heads.outer, heads.inner, net.head_size, queries_and_keys};

    add_matrix("attn_qkv", "linear_attn.in_proj_qkv", channels, config_.width).rows = after_keys;
    add_matrix("attn_gate", "linear_attn.in_proj_z", values, config_.width).rows = head_channels;
    add("ssm_conv1d.weight", "linear_attn.conv1d.weight", {channels, 1, net.taps}).rows =
        after_keys;
    add_matrix("ssm_alpha", "linear_attn.in_proj_a", net.value_heads, config_.width).rows = heads;
    add_matrix("ssm_beta", "linear_attn.in_proj_b", net.value_heads, config_.width).rows = heads;
    add("ssm_dt.bias", "linear_attn.dt_bias", {net.value_heads}).columns = heads;
    TensorMapping& decay = add("ssm_a", "linear_attn.A_log", {net.value_heads});
    decay.columns = heads;
    decay.change = ValueChange::kNegatedExp;
    // Unlike the model's other norms, this one is stored as it is applied.
    add("ssm_norm.weight", "linear_attn.norm.weight", {net.head_size});
    add_matrix("ssm_out", "linear_attn.out_proj", config_.width, values).columns = head_channels;
  }

  void refuse_leftovers() const {
    for (const auto& [name, tensor] : checkpoint_.tensors()) {
      if (!used_.contains(name) && !is_dispensable(name)) {
        fail(ErrorCode::kUnsupported,
             "{} holds the tensor {:?}, which has no place in the {} model of its config.json; "
             "choose another model, or a GGUF of this one",
             tensor.file->path().string(), name, config_.architecture);
      }
    }
  }

  const ModelConfig& config_;
  const Safetensors& checkpoint_;
  bool hybrid_;
  std::string target_prefix_;
  std::string source_prefix_;
  std::vector<TensorMapping> mappings_;
  std::set<std::string> used_;
};

}  // namespace

std::size_t Transposition::source_of(std::size_t index) const {
  if (index < first) {
    return index;
  }
  const std::size_t within_run = (index - first) % (outer * inner * unit);
  const std::size_t slot = within_run / unit;
  return index - within_run + (slot % outer * inner + slot / outer) * unit + within_run % unit;
}

std::vector<TensorMapping> map_tensors(const ModelConfig& config, const Safetensors& checkpoint) {
  return Mapper(config, checkpoint).map();
}

}  // namespace cairn
