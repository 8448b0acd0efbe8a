#include "weights/quantization.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/ascii.h"

namespace cairn {
namespace {

constexpr auto kQuantizations = std::to_array<Quantization>({
    {"F32", GGML_TYPE_F32, 0},        {"F16", GGML_TYPE_F16, 1},
    {"BF16", GGML_TYPE_BF16, 32},     {"Q8_0", GGML_TYPE_Q8_0, 7},
    {"Q6_K", GGML_TYPE_Q6_K, 18},     {"Q5_1", GGML_TYPE_Q5_1, 9},
    {"Q5_K_M", GGML_TYPE_Q5_K, 17},   {"Q5_K_S", GGML_TYPE_Q5_K, 16},
    {"Q5_0", GGML_TYPE_Q5_0, 8},      {"Q4_1", GGML_TYPE_Q4_1, 3},
    {"Q4_K_M", GGML_TYPE_Q4_K, 15},   {"Q4_K_S", GGML_TYPE_Q4_K, 14},
    {"IQ4_NL", GGML_TYPE_IQ4_NL, 25}, {"Q4_0", GGML_TYPE_Q4_0, 2},
    {"IQ4_XS", GGML_TYPE_IQ4_XS, 30}, {"Q3_K_L", GGML_TYPE_Q3_K, 13},
    {"Q3_K_M", GGML_TYPE_Q3_K, 12},   {"IQ3_M", GGML_TYPE_IQ3_S, 27},
    {"IQ3_S", GGML_TYPE_IQ3_S, 26},   {"Q3_K_S", GGML_TYPE_Q3_K, 11},
    {"Q2_K", GGML_TYPE_Q2_K, 10},
});

enum class Role { kOther, kValues, kAttentionOutput, kFfnDown };

// Which of the matrices with one role get more bits.
enum class RaisedLayers {
  kAll,
  kAllIfGrouped,  // When four or more query heads share a KV head, which makes values cheap.
  kFirstTwo,
  kFirstFour,
  kFirstSixteenth,
  kFirstEighth,
  kEndsAndEveryThird,
};

struct Upgrade {
  std::string_view tag;
  Role role;
  RaisedLayers layers;
  ggml_type type;
};

// The first row that matches applies.
constexpr auto kUpgrades = std::to_array<Upgrade>({
    {"Q5_K_M", Role::kValues, RaisedLayers::kEndsAndEveryThird, GGML_TYPE_Q6_K},
    {"Q5_K_M", Role::kFfnDown, RaisedLayers::kEndsAndEveryThird, GGML_TYPE_Q6_K},
    {"Q4_K_M", Role::kValues, RaisedLayers::kEndsAndEveryThird, GGML_TYPE_Q6_K},
    {"Q4_K_M", Role::kFfnDown, RaisedLayers::kEndsAndEveryThird, GGML_TYPE_Q6_K},
    {"Q4_K_S", Role::kValues, RaisedLayers::kFirstFour, GGML_TYPE_Q5_K},
    {"Q4_K_S", Role::kFfnDown, RaisedLayers::kFirstEighth, GGML_TYPE_Q5_K},
    {"IQ4_NL", Role::kValues, RaisedLayers::kAllIfGrouped, GGML_TYPE_Q5_K},
    {"IQ4_NL", Role::kFfnDown, RaisedLayers::kFirstEighth, GGML_TYPE_Q5_K},
    {"IQ4_XS", Role::kValues, RaisedLayers::kAllIfGrouped, GGML_TYPE_Q5_K},
    {"IQ4_XS", Role::kFfnDown, RaisedLayers::kFirstEighth, GGML_TYPE_Q5_K},
    {"Q3_K_L", Role::kValues, RaisedLayers::kAll, GGML_TYPE_Q5_K},
    {"Q3_K_L", Role::kAttentionOutput, RaisedLayers::kAll, GGML_TYPE_Q5_K},
    {"Q3_K_L", Role::kFfnDown, RaisedLayers::kAll, GGML_TYPE_Q5_K},
    {"Q3_K_M", Role::kValues, RaisedLayers::kFirstTwo, GGML_TYPE_Q5_K},
    {"Q3_K_M", Role::kValues, RaisedLayers::kAll, GGML_TYPE_Q4_K},
    {"Q3_K_M", Role::kAttentionOutput, RaisedLayers::kAll, GGML_TYPE_Q4_K},
    {"Q3_K_M", Role::kFfnDown, RaisedLayers::kFirstSixteenth, GGML_TYPE_Q5_K},
    {"Q3_K_M", Role::kFfnDown, RaisedLayers::kAll, GGML_TYPE_Q4_K},
    {"IQ3_M", Role::kValues, RaisedLayers::kAll, GGML_TYPE_Q4_K},
    {"IQ3_M", Role::kAttentionOutput, RaisedLayers::kAll, GGML_TYPE_Q4_K},
    {"IQ3_M", Role::kFfnDown, RaisedLayers::kFirstEighth, GGML_TYPE_Q4_K},
    {"IQ3_S", Role::kValues, RaisedLayers::kAllIfGrouped, GGML_TYPE_Q4_K},
    {"Q2_K", Role::kValues, RaisedLayers::kAllIfGrouped, GGML_TYPE_Q4_K},
    {"Q2_K", Role::kValues, RaisedLayers::kAll, GGML_TYPE_Q3_K},
    {"Q2_K", Role::kAttentionOutput, RaisedLayers::kAll, GGML_TYPE_Q3_K},
    {"Q2_K", Role::kFfnDown, RaisedLayers::kAll, GGML_TYPE_Q3_K},
});

struct Place {
  std::size_t layer = 0;
  std::size_t layers = 0;
  std::int64_t group = 1;  // Query heads for each KV head.
};

bool includes(RaisedLayers chosen, const Place& place) {
  const std::size_t eighth = place.layers / 8;
  switch (chosen) {
    case RaisedLayers::kAll:
      return true;
    case RaisedLayers::kAllIfGrouped:
      return place.group >= 4;
    case RaisedLayers::kFirstTwo:
      return place.layer < 2;
    case RaisedLayers::kFirstFour:
      return place.layer < 4;
    case RaisedLayers::kFirstSixteenth:
      return place.layer < place.layers / 16;
    case RaisedLayers::kFirstEighth:
      return place.layer < eighth;
    case RaisedLayers::kEndsAndEveryThird:
      return place.layer < eighth || place.layer >= 7 * place.layers / 8 ||
             (place.layer - eighth) % 3 == 2;
  }
  return false;
}

Role role_of(std::string_view name) {
  if (name.ends_with(".attn_v.weight") || name.ends_with(".attn_qkv.weight")) {
    return Role::kValues;
  }
  if (name.ends_with(".attn_output.weight")) {
    return Role::kAttentionOutput;
  }
  return name.find(".ffn_down") != std::string_view::npos ? Role::kFfnDown : Role::kOther;
}

// Convolutions and the gates of streams are small, and a router's rounding would change which
// experts run.
bool is_matrix(const TensorPlan& tensor) {
  constexpr std::array kExact = {"_conv1d.weight", "_conv_base", "_inject.weight",
                                 "ffn_gate_inp.weight"};
  return tensor.rows() > 1 &&
         std::ranges::none_of(kExact, [&](const char* end) { return tensor.name.ends_with(end); });
}

// Query heads for each KV head, in the first layer where layers differ.
std::int64_t group_of(const Metadata& metadata) {
  const std::string heads = metadata.text("general.architecture") + ".attention.head_count";
  const auto first = [&](const std::string& key) {
    const Metadata::Value* value = metadata.find(key);
    const auto* list =
        value == nullptr ? nullptr : std::get_if<std::vector<std::int64_t>>(&value->data);
    return list != nullptr ? list->at(0) : metadata.integer(key);
  };
  return first(heads) / first(heads + "_kv");
}

// The matrices with `role`, by layer. Layers that have none do not count.
std::vector<std::vector<TensorPlan*>> layers_with(Role role, std::span<TensorPlan> tensors) {
  std::vector<std::vector<TensorPlan*>> layers;
  std::string block;
  for (TensorPlan& tensor : tensors) {
    if (!is_matrix(tensor) || role_of(tensor.name) != role) {
      continue;
    }
    if (layers.empty() || !tensor.name.starts_with(block)) {
      block = tensor.name.substr(0, tensor.name.find('.', std::string_view("blk.").size()) + 1);
      layers.emplace_back();
    }
    layers.back().push_back(&tensor);
  }
  return layers;
}

bool divides(ggml_type type, std::size_t columns) {
  return columns % static_cast<std::size_t>(ggml_blck_size(type)) == 0;
}

// A type with blocks of 32 and at least the precision of `type`.
ggml_type small_block_stand_in(ggml_type type) {
  switch (type) {
    case GGML_TYPE_Q6_K:
      return GGML_TYPE_Q8_0;
    case GGML_TYPE_Q5_K:
      return GGML_TYPE_Q5_1;
    case GGML_TYPE_Q4_K:
      return GGML_TYPE_Q5_0;
    default:
      return std::string_view(ggml_type_name(type)).starts_with("iq") ? GGML_TYPE_IQ4_NL
                                                                      : GGML_TYPE_Q4_0;
  }
}

ggml_type fitting_type(ggml_type type, std::size_t columns) {
  if (divides(type, columns)) {
    return type;
  }
  const ggml_type stand_in = small_block_stand_in(type);
  return divides(stand_in, columns) ? stand_in : GGML_TYPE_F16;
}

ggml_type upgraded_type(const Quantization& mix, Role role, const Place& place) {
  for (const Upgrade& upgrade : kUpgrades) {
    if (upgrade.tag == mix.tag && upgrade.role == role && includes(upgrade.layers, place)) {
      return upgrade.type;
    }
  }
  return mix.type;
}

// In 70B models, known by their depth, values are so small a part that more bits cost little.
ggml_type type_at(const Quantization& mix, Role role, const Place& place) {
  const ggml_type type = upgraded_type(mix, role, place);
  const bool cheap = role == Role::kValues && place.layers == 80 && place.group > 1;
  return cheap && (type == GGML_TYPE_Q3_K || type == GGML_TYPE_Q4_K) ? GGML_TYPE_Q5_K : type;
}

// The matrix that yields the logits, or the embeddings when it is tied to them.
bool counts_as_output(const TensorPlan& tensor, bool is_tied) {
  return is_tied ? tensor.name.ends_with("token_embd.weight") : tensor.name == "output.weight";
}

}  // namespace

std::span<const Quantization> quantizations() {
  return kQuantizations;
}

const Quantization* find_quantization(std::string_view tag) {
  for (const Quantization& mix : kQuantizations) {
    if (lower_case(tag) == lower_case(mix.tag)) {
      return &mix;
    }
  }
  return nullptr;
}

void assign_type(ggml_type type, std::span<TensorPlan> tensors) {
  for (TensorPlan& tensor : tensors) {
    tensor.type = is_matrix(tensor) ? fitting_type(type, tensor.columns()) : GGML_TYPE_F32;
  }
}

void assign_types(const Quantization& mix, Metadata& metadata, std::span<TensorPlan> tensors) {
  metadata.set_count("general.file_type", mix.file_type);
  metadata.set_count("general.quantization_version", GGML_QNT_VERSION);
  assign_type(mix.type, tensors);
  if (!ggml_is_quantized(mix.type)) {
    return;
  }
  const std::int64_t group = group_of(metadata);
  for (const Role role : {Role::kValues, Role::kAttentionOutput, Role::kFfnDown}) {
    const std::vector<std::vector<TensorPlan*>> layers = layers_with(role, tensors);
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      for (TensorPlan* matrix : layers[layer]) {
        matrix->type =
            fitting_type(type_at(mix, role, {layer, layers.size(), group}), matrix->columns());
      }
    }
  }
  const bool is_tied = std::ranges::count(tensors, "output.weight", &TensorPlan::name) == 0;
  for (TensorPlan& tensor : tensors) {
    if (counts_as_output(tensor, is_tied) && mix.type != GGML_TYPE_Q8_0) {
      tensor.type = fitting_type(GGML_TYPE_Q6_K, tensor.columns());
    } else if (tensor.name == "per_layer_model_proj.weight" ||
               (is_matrix(tensor) && tensor.name.find(".indexer.") != std::string::npos)) {
      // llama.cpp leaves the first as Gemma 4's checkpoints have it. An indexer makes a choice.
      tensor.type = GGML_TYPE_BF16;
    }
  }
}

void encode_rows(ggml_type type, std::span<const float> values, std::size_t columns,
                 std::byte* encoded) {
  const std::vector<float> importance(ggml_quantize_requires_imatrix(type) ? columns : 0, 1.0F);
  ggml_quantize_chunk(
      type, values.data(), encoded, 0, static_cast<std::int64_t>(values.size() / columns),
      static_cast<std::int64_t>(columns), importance.empty() ? nullptr : importance.data());
}

}  // namespace cairn
