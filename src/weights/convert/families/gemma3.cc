#include <cmath>

#include "weights/convert/families/blocks.h"
#include "weights/convert/families/families.h"

namespace cairn {
namespace {

// Before transformers 5, the top level had the full layers' settings and the window layers' base.
void read_both_ropes(ConfigReader& reader) {
  const JsonValue ropes = reader.text["rope_parameters"];
  reader.rope = reader.text["rope_scaling"].or_else(ropes["full_attention"]);
  reader.read_rope({.base = positive_at(ropes["full_attention"]["rope_theta"], 1e6)});
  const JsonValue window = ropes["sliding_attention"];
  if (window["rope_type"].text("default") != "default") {
    window["rope_type"].refuse("RoPE scaling in window layers");
  }
  reader.record_real(
      "rope.freq_base_swa",
      positive_at(window["rope_theta"].or_else(reader.text["rope_local_base_freq"]), 10000));
}

// GGUF has no key for the scale of the scores. Readers assume the published models', and know the
// 27B one by its depth, so the queries' norm makes up any difference.
float query_scale(const ConfigReader& reader) {
  constexpr std::size_t kLayersOf27B = 62;
  const ModelConfig& model = reader.model;
  const std::size_t assumed =
      model.layers == kLayersOf27B ? model.width / model.heads : model.head_size;
  return static_cast<float>(std::sqrt(static_cast<double>(assumed) /
                                      positive_at(reader.text["query_pre_attn_scalar"], 256)));
}

}  // namespace

void read_gemma3(ConfigReader& reader) {
  const JsonValue& text = reader.text;
  // The multimodal models' files state only what departs from these.
  reader.read_sizes({.head_size = 256,
                     .heads = 8,
                     .kv_heads = 4,
                     .vocabulary_size = 262208,
                     .context = 131072,
                     .activation = "gelu_pytorch_tanh",
                     .tied_output = true});
  if (text["use_bidirectional_attention"].boolean(false)) {
    text["use_bidirectional_attention"].refuse("attention to later tokens");
  }
  if (text["attn_logit_softcapping"].present()) {
    text["attn_logit_softcapping"].refuse("a cap on attention scores");
  }
  if (const JsonValue cap = text["final_logit_softcapping"]; cap.present()) {
    reader.record_real("final_logit_softcapping", positive_at(cap));
  }
  const std::size_t interval = reader.full_attention_interval(
      "sliding_attention", size_at(text["sliding_window_pattern"], 6));
  if (interval > 1) {
    reader.record("attention.sliding_window", size_at(text["sliding_window"], 4096));
    reader.record("attention.sliding_window_pattern", interval);
  }
  read_both_ropes(reader);

  reader.model.map_tensors = [scale = query_scale(reader)](TensorMapper& mapper) {
    const ModelConfig& model = mapper.model();
    mapper.shift_norms();
    mapper.add_ends();
    for (std::size_t layer = 0; layer < model.layers; ++layer) {
      mapper.enter_layer(layer);
      add_gemma_norms(mapper);
      add_attention(mapper, {});
      mapper.add_norm("attn_q_norm", "self_attn.q_norm", model.head_size).scale = scale;
      mapper.add_norm("attn_k_norm", "self_attn.k_norm", model.head_size);
      add_feed_forward(mapper, model.ffn_width);
    }
  };
}

}  // namespace cairn
