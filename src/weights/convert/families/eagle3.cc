#include "weights/convert/families/blocks.h"
#include "weights/convert/families/families.h"
#include "weights/convert/families/target_layers.h"

namespace cairn {
namespace {

constexpr std::size_t kTargetLayers = 3;

// Most files name none, and the layers then follow from the target's depth at load. SpecForge nests
// its ids and counts outputs; the speculators format counts inputs.
void read_target_layers(ConfigReader& reader) {
  constexpr std::string_view kName = "eagle_aux_hidden_state_layer_ids";
  const JsonValue outputs =
      reader.root["eagle_config"][kName].or_else(reader.root["target_layer_ids"]);
  const JsonValue ids = outputs.or_else(reader.root[kName]);
  const LayerIds meaning = outputs.present() ? LayerIds::kOutputs : LayerIds::kInputs;
  if (ids.present() && record_target_layers(reader, ids, meaning) != kTargetLayers) {
    ids.refuse("a drafter that does not read three of the target's layers");
  }
}

}  // namespace

void read_eagle3(ConfigReader& reader) {
  const JsonValue& root = reader.root;
  ModelConfig& model = reader.model;
  model.is_drafter = true;
  reader.read_sizes({});
  if (model.layers != 1) {
    reader.text["num_hidden_layers"].refuse("an EAGLE3 drafter of several layers");
  }
  if (root["norm_output"].boolean(false)) {
    root["norm_output"].refuse("an EAGLE3 drafter that passes on its normed output");
  }
  reader.refuse_sliding_window();
  reader.read_rope({.allows_llama3 = true});
  read_target_layers(reader);
  model.metadata.set_boolean(reader.key("norm_before_residual"),
                             root["norm_before_residual"].boolean(false));
  const std::size_t target_width =
      reader.record("target_hidden_size", size_at(root["target_hidden_size"], model.width));
  const std::size_t drafted_tokens = size_at(root["draft_vocab_size"], model.vocabulary_size);
  const bool norms_features = root["norm_before_fc"].boolean(false);
  model.metadata.set_boolean(reader.key("norm_before_fc"), norms_features);

  model.map_tensors = [target_width, drafted_tokens, norms_features](TensorMapper& mapper) {
    const std::size_t width = mapper.model().width;
    add_drafter_ends(mapper, drafted_tokens);
    if (norms_features) {
      mapper.add_norm("enc.output_norm", "input_norm", kTargetLayers * target_width);
    }
    mapper.add_matrix("fc", "fc", width, kTargetLayers * target_width);
    mapper.enter("blk.0.", mapper.root() + "midlayer.");
    if (!mapper.has("hidden_norm.weight")) {
      mapper.enter_layer(0);
    }
    mapper.add_norm("attn_norm_2", "hidden_norm", width);
    add_plain_layer(mapper, {.rotates_neighbours = true, .inputs = 2});
  };
}

}  // namespace cairn
