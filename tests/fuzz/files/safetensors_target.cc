// A checkpoint's folder, through the converter and then into a Program.

#include <nlohmann/json.hpp>

#include <array>

#include "fuzz/files/checkpoint_bundle.h"
#include "fuzz/files/dice.h"
#include "fuzz/files/file_targets.h"
#include "fuzz/files/scratch.h"
#include "models/drafters/attached_drafter.h"
#include "weights/convert/convert.h"

namespace cairn::fuzz {
namespace {

using nlohmann::json;

// Keys and values that the converter knows and the samples lack.
constexpr std::array kCheckpointWords = {"text_config",
                                         "transformer_layer_config",
                                         "quantization_config",
                                         "hidden_act",
                                         "mlp_bias",
                                         "partial_rotary_factor",
                                         "rope_parameters",
                                         "sliding_attention",
                                         "full_attention",
                                         "rope_type",
                                         "linear",
                                         "proportional",
                                         "factor",
                                         "beta_fast",
                                         "truncate",
                                         "high_freq_factor",
                                         "mistral",
                                         "qwen3",
                                         "gemma4_unified",
                                         "max_window_layers",
                                         "decoder_sparse_step",
                                         "mlp_only_layers",
                                         "linear_conv_kernel_dim",
                                         "use_double_wide_mlp",
                                         "num_global_key_value_heads",
                                         "eagle_config",
                                         "aux_hidden_state_layer_ids",
                                         "dflash",
                                         "is_causal",
                                         "output_multiplier",
                                         "draft_vocab_size",
                                         "F32",
                                         "F16",
                                         "I64",
                                         "Split",
                                         "Prepend",
                                         "Isolated",
                                         "behavior",
                                         "Regex",
                                         "use_regex",
                                         "prepend_scheme",
                                         "ignore_merges",
                                         "eos_token",
                                         "add_eos_token",
                                         "top_p",
                                         "chat_template"};

void run_checkpoint(std::string_view input) {
  Bundle bundle = split_bundle(input);
  const auto folder = scratch_path("checkpoint");
  unpack_bundle(bundle, folder);
  const auto output = scratch_path("converted.gguf");
  convert_to_gguf(folder, bundle["tag"], output, {});
  const ModelFile file(output);
  if (!sidecar_kind(file)) {
    load_program(file);
  }
}

json other_json(const json& value, Dice& dice) {
  if (value.is_number() && !dice.one_in(4)) {
    return value.is_number_float() ? json(dice.real_for(value)) : json(dice.integer_for(value));
  }
  return dice.one_of<json>({json(nullptr), json(true), json(false), json(dice.integer_for(2)),
                            json(0.5), json(""), json(dice.element(kCheckpointWords)),
                            json::array({value}), json::object()});
}

void damage_json(json& root, Dice& dice) {
  json* node = &root;
  while (node->is_structured() && !node->empty() && !dice.one_in(5)) {
    node = &dice.element(*node);
  }
  if (!node->is_structured() || dice.one_in(8)) {
    *node = other_json(*node, dice);
  } else if (!node->empty() && dice.one_in(3)) {
    node->erase(std::next(node->begin(), static_cast<std::ptrdiff_t>(dice.below(node->size()))));
  } else {
    const json added = node->empty() || dice.one_in(2) ? other_json(2, dice) : dice.element(*node);
    (node->is_object() ? (*node)[dice.element(kCheckpointWords)] : node->emplace_back()) = added;
  }
}

std::string mutate_checkpoint(std::string_view input, std::uint32_t seed) {
  Dice dice(seed);
  Bundle bundle = split_bundle(input);
  std::string& config = bundle["config.json"];
  auto& [name, other] = dice.element(bundle);
  const bool changes_config = dice.one_in(3);
  std::string& file = changes_config ? config : other;
  const bool has_data = !changes_config && name.ends_with(".safetensors");
  const std::string text = file.substr(0, has_data ? file.find('\n') : file.size());
  // Copying and printing JSON recurse.
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > 1000) {
    return "";
  }
  json root = json::parse(text, nullptr, false);
  if (root.is_discarded()) {
    return "";
  }
  damage_json(root, dice);
  file.replace(0, text.size(), root.dump());
  return join_bundle(bundle);
}

}  // namespace

Target safetensors_target() {
  return {.name = "safetensors",
          .run = run_checkpoint,
          .seeds = sample_checkpoints,
          .words = {kCheckpointWords.begin(), kCheckpointWords.end()},
          .max_bytes = 16384,
          .mutate = mutate_checkpoint};
}

}  // namespace cairn::fuzz
