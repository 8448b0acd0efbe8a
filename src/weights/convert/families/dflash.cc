// The drafters that fill in a block of masks: both versions of DFlash, and DSpark.

#include <algorithm>
#include <utility>
#include <vector>

#include "weights/convert/families/blocks.h"
#include "weights/convert/families/families.h"
#include "weights/convert/families/target_layers.h"

namespace cairn {
namespace {

struct BlockDrafter {
  std::size_t features = 0;  // The width of all that it reads of the target.
  std::size_t drafted_tokens = 0;
  // Each of these is 0 where the part is absent.
  std::size_t conv_taps = 0;
  std::size_t conv_groups = 0;
  std::size_t selector_rank = 0;
  std::size_t markov_rank = 0;
  bool uses_confidence = false;
  bool copies_target = false;  // Its embedding and output are the target's.
};

JsonValue setting(const ConfigReader& reader, std::string_view name) {
  return reader.root["dflash_config"][name].or_else(reader.root[name]);
}

void read_draft_windows(ConfigReader& reader) {
  std::vector<bool> has_window = reader.layers_of_type("sliding_attention");
  if (has_window.empty()) {
    has_window.assign(reader.model.layers, reader.text["use_sliding_window"].boolean(false));
  }
  if (std::ranges::count(has_window, true) > 0) {
    reader.record("attention.sliding_window", size_at(reader.text["sliding_window"]));
    reader.record_windows(has_window);
  }
  if (const JsonValue causal = setting(reader, "is_causal"); causal.present()) {
    reader.model.metadata.set_boolean(reader.key("attention.causal"), causal.boolean(false));
  }
}

void read_scales(ConfigReader& reader) {
  for (const auto& [name, key] :
       {std::pair("input_embedding_scale", "embedding_scale"),
        std::pair("output_multiplier", "logit_scale"),
        std::pair("final_logit_softcapping", "final_logit_softcapping")}) {
    if (const JsonValue value = setting(reader, name); value.real(0) != 0) {
      reader.record_real(key, positive_at(value));
    }
  }
  if (const JsonValue scale = setting(reader, "attention_value_scale"); scale.real(1) != 1) {
    scale.refuse("a scale on attention's values");
  }
}

void read_second_version(ConfigReader& reader, BlockDrafter& drafter) {
  drafter.conv_taps =
      reader.record("conv_kernel_size", size_at(setting(reader, "conv_kernel_size")));
  const JsonValue group = setting(reader, "conv_group_size");
  if (reader.model.width % reader.record("conv_group_size", size_at(group)) != 0) {
    group.reject("a divisor of hidden_size");
  }
  drafter.conv_groups = reader.model.width / size_at(group);
  drafter.selector_rank = reader.record("selector_rank", size_at(setting(reader, "selector_rank")));
  reader.record("selector_top_k", size_at(setting(reader, "selector_top_k")));
}

BlockDrafter read_backbone(ConfigReader& reader, bool samples_from_anchor) {
  ModelConfig& model = reader.model;
  model.is_drafter = true;
  reader.read_sizes({.head_size = 128});
  reader.read_rope({});
  read_draft_windows(reader);
  read_scales(reader);
  reader.record("block_size", size_at(setting(reader, "block_size"), 16));
  model.metadata.set_boolean(reader.key("sample_from_anchor"),
                             setting(reader, "sample_from_anchor").boolean(samples_from_anchor));
  const JsonValue mask = setting(reader, "mask_token_id");
  if (mask.count() >= model.vocabulary_size) {
    mask.reject("an id below vocab_size");
  }
  model.metadata.set_count("tokenizer.ggml.mask_token_id", mask.count());

  // The speculators format counts inputs, and the authors' own outputs.
  const JsonValue inputs = reader.root["aux_hidden_state_layer_ids"];
  const std::size_t taps =
      record_target_layers(reader, inputs.or_else(setting(reader, "target_layer_ids")),
                           inputs.present() ? LayerIds::kInputs : LayerIds::kOutputs);
  BlockDrafter drafter{
      .features = taps * size_at(setting(reader, "target_hidden_size"), model.width),
      .drafted_tokens = size_at(setting(reader, "draft_vocab_size"), model.vocabulary_size)};
  if (setting(reader, "conv_kernel_size").present()) {
    read_second_version(reader, drafter);
  }
  return drafter;
}

void add_convolutions(TensorMapper& mapper, const BlockDrafter& drafter) {
  const std::size_t width = mapper.model().width;
  using Names = std::pair<std::string, std::string>;
  for (const auto& [target, source] : {Names("attn", "attention"), Names("ffn", "mlp")}) {
    mapper.add(target + "_conv_base", source + "_conv.base_kernel", {2, drafter.conv_taps, width});
    mapper.add_matrix(target + "_conv_proj", source + "_conv.kernel_projection",
                      2 * drafter.conv_taps * drafter.conv_groups, width);
  }
}

void add_selector(TensorMapper& mapper, std::size_t rank) {
  const ModelConfig& model = mapper.model();
  for (const std::string side : {"predecessor", "successor"}) {
    const std::string table = "candidate_selector." + side + "_codebook";
    mapper.add("selector_" + side + ".weight", mapper.has(table) ? table : table + ".weight",
               {model.vocabulary_size, rank});
  }
  mapper.add_matrix("selector_hidden", "candidate_selector.hidden_projection", rank, model.width);
}

void add_markov_head(TensorMapper& mapper, const BlockDrafter& drafter) {
  const ModelConfig& model = mapper.model();
  mapper.add_matrix("markov_w1", "markov_head.markov_w1", model.vocabulary_size,
                    drafter.markov_rank);
  mapper.add_matrix("markov_w2", "markov_head.markov_w2", drafter.drafted_tokens,
                    drafter.markov_rank);
  if (drafter.uses_confidence && mapper.has("confidence_head.proj.weight")) {
    mapper.add_matrix("conf_proj", "confidence_head.proj", 1, model.width + drafter.markov_rank);
    if (mapper.has("confidence_head.proj.bias")) {
      mapper.add("conf_proj.bias", "confidence_head.proj.bias", {1});
    }
  }
}

void add_drafter(TensorMapper& mapper, const BlockDrafter& drafter) {
  const ModelConfig& model = mapper.model();
  if (drafter.copies_target) {
    mapper.add_norm("output_norm", "norm", model.width);
    mapper.leave_out("embed_tokens.");
    mapper.leave_out("lm_head.");
  } else {
    add_drafter_ends(mapper, drafter.drafted_tokens);
  }
  mapper.add_matrix("fc", "fc", model.width, drafter.features);
  mapper.add_norm("enc.output_norm", "hidden_norm", model.width);
  if (drafter.selector_rank != 0) {
    add_selector(mapper, drafter.selector_rank);
  }
  if (drafter.markov_rank != 0) {
    add_markov_head(mapper, drafter);
  }
  // GGUF has a place only for one that also reads the Markov head. Drafts need none.
  mapper.leave_out("confidence_head.");
  for (std::size_t layer = 0; layer < model.layers; ++layer) {
    mapper.enter_layer(layer);
    add_plain_layer(mapper, {.head_norms = true});
    if (drafter.conv_taps != 0) {
      add_convolutions(mapper, drafter);
    }
  }
}

}  // namespace

void read_dflash(ConfigReader& reader) {
  reader.model.map_tensors = [drafter = read_backbone(reader, false)](TensorMapper& mapper) {
    add_drafter(mapper, drafter);
  };
}

void read_dspark(ConfigReader& reader) {
  BlockDrafter drafter = read_backbone(reader, true);
  drafter.markov_rank = size_or_zero_at(setting(reader, "markov_rank"));
  if (const JsonValue type = setting(reader, "markov_head_type");
      type.text("vanilla") != "vanilla") {
    type.refuse("this kind of Markov head");
  }
  drafter.uses_confidence = setting(reader, "confidence_head_with_markov").boolean(true);
  // The authors train with frozen copies, and save them. Other trainers add a draft vocabulary.
  drafter.copies_target = !setting(reader, "draft_vocab_size").present();
  reader.model.map_tensors = [drafter](TensorMapper& mapper) { add_drafter(mapper, drafter); };
}

}  // namespace cairn
