#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "weights/convert/json_value.h"
#include "weights/metadata.h"

namespace cairn {

// What a config.json says, once it is known to be consistent and convertible.
struct ModelConfig {
  struct DeltaNet {
    std::size_t attention_interval = 1;  // Every such layer is attention, the others delta net.
    std::size_t key_heads = 0;
    std::size_t value_heads = 0;
    std::size_t head_size = 0;
    std::size_t taps = 0;
  };

  std::string architecture;  // GGUF's name for it.
  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t ffn_width = 0;
  std::size_t heads = 0;
  std::size_t kv_heads = 0;
  std::size_t head_size = 0;
  std::size_t vocabulary_size = 0;
  bool tied_output = false;
  bool qkv_biases = false;
  bool output_bias = false;
  DeltaNet delta_net;
  std::vector<float> rope_divisors;  // With Llama 3 scaling, one for each pair of channels.
  Metadata metadata;                 // All of the above, and the rest, as GGUF keys.
};

// The language model's part of a config.json: all of it, unless the model is multimodal.
JsonValue text_config(const JsonValue& config);

// Throws kBadModel or kUnsupported.
ModelConfig read_model_config(const JsonValue& config);

}  // namespace cairn
