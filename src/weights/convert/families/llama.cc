// Llama, and the Qwen models that differ from it only in a layer's details.

#include "weights/convert/families/blocks.h"
#include "weights/convert/families/families.h"

namespace cairn {
namespace {

void map_as(ConfigReader& reader, const AttentionForm& form) {
  reader.refuse_sliding_window();
  reader.read_rope({.allows_llama3 = form.rotates_neighbours});
  reader.model.map_tensors = [form](TensorMapper& mapper) {
    mapper.add_ends();
    for (std::size_t layer = 0; layer < mapper.model().layers; ++layer) {
      mapper.enter_layer(layer);
      add_plain_layer(mapper, form);
    }
  };
}

}  // namespace

void read_llama(ConfigReader& reader) {
  reader.read_sizes({.allows_attention_biases = true});
  const bool biases = reader.text["attention_bias"].boolean(false);
  map_as(reader, {.qkv_biases = biases, .output_bias = biases, .rotates_neighbours = true});
}

void read_qwen2(ConfigReader& reader) {
  reader.read_sizes({.allows_attention_biases = true});
  map_as(reader, {.qkv_biases = true});
}

void read_qwen3(ConfigReader& reader) {
  reader.read_sizes({.head_size = 128});
  map_as(reader, {.head_norms = true});
}

void read_qwen3_moe(ConfigReader& reader) {
  const JsonValue& text = reader.text;
  reader.read_sizes({});
  reader.read_experts(text["num_experts_per_tok"]);
  if (!text["norm_topk_prob"].boolean(false)) {
    text["norm_topk_prob"].refuse("experts whose weights do not add up to one");
  }
  if (size_at(text["decoder_sparse_step"], 1) != 1) {
    text["decoder_sparse_step"].refuse("experts in only some layers");
  }
  if (!text["mlp_only_layers"].elements().empty()) {
    text["mlp_only_layers"].refuse("experts in only some layers");
  }
  map_as(reader, {.head_norms = true});
}

}  // namespace cairn
