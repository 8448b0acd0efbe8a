#include <cmath>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/architectures.h"

namespace cairn {
namespace {

// Returns `size` channels for each layer: half from a table, half from the token's embedding.
Value add_layer_embeddings(Decoder& decoder, std::size_t size) {
  const std::size_t width = size * decoder.layers();
  const Value all = decoder.value("layer embeddings", width);
  const Value projected = decoder.value("projected embedding", width);
  const Tensor& table = decoder.reader().matrix("per_layer_token_embd.weight", width,
                                                decoder.program().vocabulary_size);
  decoder.add(op::Embed{&table, all, std::sqrt(static_cast<float>(size))});
  decoder.add_linear("per_layer_model_proj", decoder.residual(), projected);
  // The model divides the norm's input by sqrt(width), which only changes what epsilon weighs.
  Norm norm = decoder.read_norm("per_layer_proj_norm", size);
  norm.epsilon *= static_cast<float>(decoder.width());
  decoder.add(op::RmsNorm{projected, std::move(norm), projected});
  decoder.add(op::Add{projected, all, 1 / std::numbers::sqrt2_v<float>});
  decoder.carry(all);
  return all;
}

void add_own_embedding(Decoder& decoder, std::size_t layer, Value all, float scale) {
  const std::size_t size = decoder.width(all) / decoder.layers();
  const Value own = decoder.value("layer embedding", size);
  const Value gate = decoder.value("gate", size);
  const Value result = decoder.value("result", decoder.width());
  decoder.add(op::Copy{all, layer * size, own, 0, size});
  decoder.add_linear(in_layer(layer, "inp_gate"), decoder.residual(), gate);
  decoder.add(op::Gate{gate, Activation::kGelu, own});
  decoder.add_linear(in_layer(layer, "proj"), own, result);
  decoder.add_normed_to_residual(in_layer(layer, "post_norm"), result, scale);
}

std::size_t last_stored_layer(const Decoder& decoder, std::size_t layer, std::size_t window) {
  if (const std::optional<std::size_t> index = decoder.program().state.last_layer_with(window)) {
    return *index;
  }
  decoder.reader().reject(
      fmt::format("layer {} is to share the cache of an earlier {} layer, but there is none", layer,
                  window > 0 ? "window" : "full"));
}

}  // namespace

AttentionStyle gemma4_attention(const ModelReader& reader, std::size_t layer) {
  return {.head_norms = true,
          .value_norm = true,
          .keys_as_values = true,
          .post_norm = true,
          .window = reader.window(layer),
          .scale = 1.0};
}

float gemma4_output_scale(ModelReader& reader, std::size_t layer) {
  const auto scale = reader.optional_vector(in_layer(layer, "layer_output_scale.weight"), 1);
  return scale.empty() ? 1 : scale.front();
}

// Gemma 4, dense or with experts. In the small models each layer has an embedding of its own, and
// the last layers read the cache of earlier ones.
void record_gemma4(Decoder& decoder) {
  ModelReader& reader = decoder.reader();
  const std::size_t sharing = reader.count("attention.shared_kv_layers");
  decoder.add_embedding(std::sqrt(static_cast<float>(decoder.width())));
  std::optional<Value> embeddings;
  if (const std::size_t size = reader.count("embedding_length_per_layer_input"); size > 0) {
    embeddings = add_layer_embeddings(decoder, size);
  }
  decoder.add_layers([&](std::size_t layer) {
    AttentionStyle style = gemma4_attention(reader, layer);
    if (layer + sharing >= decoder.layers()) {
      style.shared_layer = last_stored_layer(decoder, layer, style.window);
    }
    add_attention(decoder, layer, style);
    const float scale = gemma4_output_scale(reader, layer);
    add_gemma_feed_forward(decoder, layer, embeddings ? 1 : scale);
    if (embeddings) {
      add_own_embedding(decoder, layer, *embeddings, scale);
    }
  });
}

}  // namespace cairn
