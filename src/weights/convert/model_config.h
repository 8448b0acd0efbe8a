#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "weights/convert/json_value.h"
#include "weights/metadata.h"

namespace cairn {

class TensorMapper;

// What a config.json says, once it is known to be consistent and convertible.
struct ModelConfig {
  std::string architecture;  // GGUF's name for it.
  bool is_drafter = false;   // It runs beside a target, and needs no tokenizer.
  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t ffn_width = 0;
  std::size_t heads = 0;
  std::size_t kv_heads = 0;
  std::size_t head_size = 0;
  std::size_t vocabulary_size = 0;
  std::size_t context = 0;
  std::size_t experts = 0;
  std::size_t expert_width = 0;
  bool tied_output = false;
  std::vector<float> rope_divisors;  // None, or one for each pair of channels.
  Metadata metadata;                 // All of the above, and the rest, as GGUF keys.
  // Lists the family's tensors in layer order.
  std::function<void(TensorMapper&)> map_tensors;
};

// The language model's part of a config.json: all of it, unless that is wrapped in more.
JsonValue text_config(const JsonValue& config);

// Throws kBadModel or kUnsupported.
ModelConfig read_model_config(const JsonValue& config);

}  // namespace cairn
