#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "weights/convert/json_value.h"
#include "weights/convert/model_config.h"

namespace cairn {

// With a fallback of 0 the value is required.
std::size_t size_at(const JsonValue& value, std::size_t fallback = 0);
double positive_at(const JsonValue& value, double fallback = 0);
// 0 if it is missing.
std::size_t size_or_zero_at(const JsonValue& value);

// What a family's config.json may leave out. A size of 0 is required, or follows from others.
struct UsualSettings {
  std::size_t head_size = 0;
  std::size_t heads = 0;
  std::size_t kv_heads = 0;
  std::size_t ffn_width = 0;
  std::size_t vocabulary_size = 0;
  std::size_t context = 0;
  std::string_view activation = "silu";  // No other is allowed.
  bool tied_output = false;
  bool allows_attention_biases = false;
};

struct UsualRope {
  double base = 10000;
  double share = 1;  // Of each head. If it is 1, no other is allowed.
  bool allows_llama3 = false;
};

// The steps of reading a config.json that families share. Each throws kBadModel or kUnsupported.
class ConfigReader {
 public:
  ConfigReader(const JsonValue& config, std::string_view architecture);

  // These take names without the architecture's prefix. `record` returns `size`.
  std::string key(std::string_view name) const;
  std::size_t record(std::string_view name, std::size_t size);
  void record_real(std::string_view name, double value);
  void record_windows(const std::vector<bool>& has_window);

  // The others rely on this one.
  void read_sizes(const UsualSettings& usual);
  void read_rope(const UsualRope& usual);
  // `used` says how many of them a token takes.
  void read_experts(const JsonValue& used);
  void refuse_sliding_window() const;
  std::size_t kv_heads_at(const JsonValue& value, std::size_t fallback) const;
  // Which layers have `type` and not full attention. Empty if the types are not listed.
  std::vector<bool> layers_of_type(std::string_view type) const;
  // For architectures whose GGUF stores only an interval, which a list of types must then follow.
  std::size_t full_attention_interval(std::string_view other_type, std::size_t fallback) const;

  JsonValue root;
  JsonValue text;  // The language model's part of it.
  JsonValue rope;  // What read_rope reads.
  ModelConfig model;
  std::string_view attention_type = "full_attention";  // A family's own name for such layers.

 private:
  void record_scaling(const std::string& type, double factor);
  std::size_t original_context() const;
  void read_yarn();
  void read_llama3_scaling(double base, std::size_t pairs);
};

}  // namespace cairn
