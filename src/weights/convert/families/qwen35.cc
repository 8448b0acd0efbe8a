// Qwen3.5, dense or with experts, and its head for multi-token prediction.

#include "base/error.h"
#include "weights/convert/families/blocks.h"
#include "weights/convert/families/families.h"
#include "weights/convert/families/hybrid.h"

namespace cairn {
namespace {

void add_layer(TensorMapper& mapper, const Hybrid& hybrid, bool is_attention) {
  const ModelConfig& model = mapper.model();
  mapper.add_norm("attn_norm", "input_layernorm", model.width);
  add_mixer(mapper, hybrid, is_attention);
  mapper.add_norm("post_attention_norm", "post_attention_layernorm", model.width);
  if (model.experts == 0) {
    add_feed_forward(mapper, model.ffn_width);
  } else {
    add_expert_block(mapper, hybrid);
  }
}

// The tensors decide, because transformers saves a model without its head but with its settings.
void add_prediction_head(TensorMapper& mapper, const Hybrid& hybrid) {
  ModelConfig& model = mapper.model();
  const std::string block = fmt::format("blk.{}.", model.layers);
  mapper.enter(block + "nextn.", "mtp.");
  mapper.leave_out("");
  if (!mapper.has("fc.weight") || !mapper.has("layers.0.input_layernorm.weight")) {
    return;
  }
  mapper.add_matrix("eh_proj", "fc", model.width, 2 * model.width);
  mapper.add_norm("enorm", "pre_fc_norm_embedding", model.width);
  mapper.add_norm("hnorm", "pre_fc_norm_hidden", model.width);
  mapper.add_norm("shared_head_norm", "norm", model.width);
  if (mapper.has("embed_tokens.weight")) {
    mapper.add_matrix("embed_tokens", "embed_tokens", model.vocabulary_size, model.width);
  }
  mapper.enter(block, "mtp.layers.0.");
  add_layer(mapper, hybrid, true);
  record_prediction_head(model);
}

void read_either(ConfigReader& reader, bool has_experts) {
  const Hybrid hybrid = read_hybrid(reader, has_experts);
  reader.model.map_tensors = [hybrid](TensorMapper& mapper) {
    mapper.shift_norms();
    mapper.add_ends();
    for (std::size_t layer = 0; layer < mapper.model().layers; ++layer) {
      mapper.enter_layer(layer);
      add_layer(mapper, hybrid, hybrid.is_attention(layer));
    }
    add_prediction_head(mapper, hybrid);
    leave_out_vision(mapper);
  };
}

}  // namespace

void read_qwen35(ConfigReader& reader) {
  read_either(reader, false);
}

void read_qwen35_moe(ConfigReader& reader) {
  read_either(reader, true);
}

}  // namespace cairn
