#include <nlohmann/json.hpp>

#include <array>
#include <functional>
#include <numeric>

#include "fuzz/files/checkpoint_bundle.h"
#include "fuzz/files/scratch.h"
#include "weights/convert/tensor_map.h"

namespace cairn::fuzz {
namespace {

using nlohmann::json;

constexpr const char* kCommonConfig = R"({
  "num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 4, "num_attention_heads": 2,
  "num_key_value_heads": 1, "head_dim": 8, "vocab_size": 6, "max_position_embeddings": 512,
  "rms_norm_eps": 1e-6, "rope_theta": 10000, "tie_word_embeddings": true, "eos_token_id": [3]})";

struct SampleFamily {
  const char* tag;
  const char* config;                   // What it adds to the common one.
  const char* optional_tensors = "{}";  // Shapes by name.
};

constexpr auto kSampleFamilies = std::to_array<SampleFamily>({
    {"Q8_0", R"({"model_type": "llama", "vocab_size": 260, "attention_bias": true,
                 "architectures": ["LlamaForCausalLM"], "rope_scaling": {"rope_type": "llama3",
                 "factor": 8, "low_freq_factor": 1, "original_max_position_embeddings": 64}})"},
    {"F16", R"({"model_type": "qwen2", "use_sliding_window": false, "sliding_window": 8,
                "rope_scaling": {"type": "yarn", "factor": 2}})",
     R"({"lm_head.weight": [6, 32]})"},
    {"Q4_K_M", R"({"model_type": "qwen3_moe", "num_experts": 2, "num_experts_per_tok": 1,
                   "moe_intermediate_size": 3, "norm_topk_prob": true})"},
    {"BF16", R"({"model_type": "qwen3_5_moe", "num_hidden_layers": 2, "num_experts": 2,
                 "layer_types": ["linear_attention", "full_attention"], "num_experts_per_tok": 2,
                 "moe_intermediate_size": 3, "shared_expert_intermediate_size": 2,
                 "linear_key_head_dim": 3, "linear_value_head_dim": 3, "linear_num_key_heads": 2,
                 "linear_num_value_heads": 4, "rope_parameters": {"mrope_section": [1, 0, 0]}})",
     R"({"model.layers.0.mlp.experts.gate_up_proj": [2, 6, 32]})"},
    {"IQ4_NL", R"({"model_type": "qwen3_5", "full_attention_interval": 1})",
     R"({"mtp.fc.weight": [32, 64], "mtp.layers.0.input_layernorm.weight": [32]})"},
    {"Q5_1", R"({"model_type": "qwen4_exp", "full_attention_interval": 1, "num_experts": 1,
                 "num_experts_per_tok": 1, "moe_intermediate_size": 2, "hc_count": 2,
                 "shared_expert_intermediate_size": 2, "hc_lowrank": 2, "indexer_n_heads": 1,
                 "indexer_head_dim": 8, "indexer_budget": 2, "indexer_compress_ratio": 2,
                 "output_gate_type": "sigmoid"})",
     R"({"mtp.fc_embedding.weight": [32, 32]})"},
    {"Q5_0", R"({"model_type": "gemma3_text", "sliding_window": 8, "sliding_window_pattern": 2,
                 "query_pre_attn_scalar": 16, "final_logit_softcapping": 30})"},
    {"Q2_K", R"({"model_type": "gemma4", "num_hidden_layers": 2, "num_kv_shared_layers": 1,
                 "layer_types": ["full_attention", "full_attention"], "attention_k_eq_v": true,
                 "hidden_size_per_layer_input": 2, "enable_moe_block": true, "num_experts": 1,
                 "top_k_experts": 1, "moe_intermediate_size": 2,
                 "per_layer_config": {"0": {"head_dim": 8, "num_key_value_heads": 1}}})"},
    {"F32", R"({"model_type": "gemma4_assistant", "global_head_dim": 8,
                "backbone_hidden_size": 4})"},
    {"Q4_0", R"({"draft_vocab_size": 4, "target_hidden_size": 4, "norm_before_fc": true,
                 "target_layer_ids": [-1, 1, 2]})",
     R"({"d2t": [4]})"},
    {"Q4_1", R"({"architectures": ["DSparkModel"], "markov_rank": 2, "use_sliding_window": true,
                 "sliding_window": 8, "dflash_config": {"mask_token_id": 1, "block_size": 4,
                 "target_layer_ids": [1], "conv_kernel_size": 2, "conv_group_size": 16,
                 "selector_rank": 2, "selector_top_k": 2}})"},
});

json sample_tokenizer(std::size_t size) {
  json tokenizer = json::parse(R"({
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"], "b a"]},
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
        {"type": "Digits", "individual_digits": true},
        {"type": "ByteLevel", "add_prefix_space": false}]},
    "post_processor": {"processors": [{"single": [{"SpecialToken": {"id": "a"}}]}]},
    "added_tokens": [{"id": 3, "content": "<|end|>", "special": true}]})");
  if (size > 256) {
    tokenizer.merge_patch(json::parse(R"({
      "model": {"byte_fallback": true, "unk_token": "b"},
      "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
      "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "split": false,
                        "pretokenizers": null}})"));
    for (int byte = 0; byte < 256; ++byte) {
      tokenizer["model"]["vocab"][fmt::format("<0x{:02X}>", byte)] = 4 + byte;
    }
  }
  return tokenizer;
}

// d2t sorts first, and its distances are all zero.
std::string safetensors_shorthand(const json& shapes) {
  json header = {{"__metadata__", {{"format", "pt"}}}};
  std::size_t end = 0;
  for (const auto& [name, shape] : shapes.items()) {
    const auto extents = shape.get<std::vector<std::size_t>>();
    const std::size_t start = end;
    end += std::reduce(extents.begin(), extents.end(), std::size_t{name == "d2t" ? 4U : 2U},
                       std::multiplies());
    header[name] = {{"dtype", name == "d2t" ? "I32" : "BF16"},
                    {"shape", shape},
                    {"data_offsets", {start, end}}};
  }
  return header.dump() + "\n" + std::string(shapes.contains("d2t") ? 16 : 0, '\0');
}

// The converter's complaints name each tensor that is missing, and then its shape.
bool follow_complaint(const std::string& complaint, json& shapes) {
  const auto between = [&](const std::string& before, const char* after) {
    const std::size_t start = complaint.find(before) + before.size();
    return complaint.substr(start, complaint.find(after, start) - start);
  };
  if (complaint.find("lacks the tensor") != std::string::npos) {
    shapes[between("lacks the tensor ", ",")] = {1};
  } else if (complaint.find("has the shape") != std::string::npos) {
    shapes[between("the tensor ", " ")] = json::parse(between("calls for ", ";"));
  } else {
    return false;
  }
  return true;
}

std::string weights_for(const json& config, json shapes) {
  const auto folder = scratch_path("sample-checkpoint");
  while (true) {
    std::string weights = safetensors_shorthand(shapes);
    unpack_bundle({{"model.safetensors", weights}}, folder);
    try {
      ModelConfig model = read_model_config(JsonValue::parse(config.dump(), "a sample"));
      map_tensors(model, Safetensors(folder));
      return weights;
    } catch (const Error& error) {
      if (!follow_complaint(error.what(), shapes)) {
        throw;
      }
    }
  }
}

}  // namespace

std::vector<std::string> sample_checkpoints() {
  std::vector<Bundle> bundles;
  for (const SampleFamily& family : kSampleFamilies) {
    json config = json::parse(kCommonConfig);
    config.merge_patch(json::parse(family.config));
    bundles.push_back(
        {{"tag", family.tag},
         {"config.json", config.dump()},
         {"tokenizer.json", sample_tokenizer(config["vocab_size"]).dump()},
         {"model.safetensors", weights_for(config, json::parse(family.optional_tensors))}});
  }
  bundles[0]["chat_template.jinja"] = "\xEF\xBB\xBF{{ messages }}\r\n";
  Bundle sharded = bundles[1];
  sharded["shard.safetensors"] = sharded.extract("model.safetensors").mapped();
  sharded["model.safetensors.index.json"] = R"({"weight_map": {"a": "shard.safetensors"}})";
  sharded["generation_config.json"] = R"({"top_k": 20, "temperature": 0.5, "pad_token_id": 0})";
  sharded["tokenizer_config.json"] = R"({"bos_token": {"content": "b"}, "add_bos_token": true,
      "added_tokens_decoder": {"4": {"content": "▁▁"}},
      "chat_template": [{"name": "default", "template": "a"}, {"name": "b", "template": "c"}]})";
  bundles.push_back(sharded);
  std::vector<std::string> texts(bundles.size());
  std::ranges::transform(bundles, texts.begin(), join_bundle);
  return texts;
}

}  // namespace cairn::fuzz
