#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/logits.h"
#include "weights/metadata.h"

namespace cairn {

enum class SamplerStage {
  kPenalties,
  kDry,
  kTopNSigma,
  kTopK,
  kTypicalP,
  kTopP,
  kMinP,
  kXtc,
  kTemperature,
  kAdaptiveP,
};

// llama.cpp's sampling options, with its names, meanings and defaults. sampling_fields() describes
// the numbers.
struct SamplingOptions {
  static constexpr std::uint32_t kRandomSeed = 0xFFFFFFFF;

  std::uint32_t seed = kRandomSeed;
  float temperature = 0.8F;
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;
  std::int32_t top_k = 40;
  float top_p = 0.95F;
  float min_p = 0.05F;
  float typical_p = 1;
  float top_n_sigma = -1;
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  std::int32_t min_keep = 0;
  std::int32_t repeat_last_n = 64;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float dry_multiplier = 0;
  float dry_base = 1.75F;
  std::int32_t dry_allowed_length = 2;
  std::int32_t dry_penalty_last_n = -1;
  std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};
  std::int32_t mirostat = 0;
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;
  float adaptive_target = -1;
  float adaptive_decay = 0.9F;
  std::vector<SamplerStage> stages = {
      SamplerStage::kPenalties, SamplerStage::kDry,      SamplerStage::kTopNSigma,
      SamplerStage::kTopK,      SamplerStage::kTypicalP, SamplerStage::kTopP,
      SamplerStage::kMinP,      SamplerStage::kXtc,      SamplerStage::kTemperature};
  std::vector<ScoredToken> logit_bias;  // Negative infinity bans a token.
  bool ignore_eos = false;              // Bans the tokens that end an answer.
  std::string grammar;                  // GBNF; empty: none.
  // Where the grammar stands for a JSON Schema: pointers to the keywords that it does not enforce.
  std::vector<std::string> unenforced_keywords;

  // Each replaces the grammar. The second throws kInvalidArgument.
  void set_grammar(std::string gbnf);
  void set_json_schema(const nlohmann::ordered_json& schema);
};

// One numeric option as requests, flags and model files name it.
struct SamplingField {
  std::string_view name;
  std::string_view flags;
  std::string_view model_key;  // After "general.sampling."; empty: model files have none.
  std::variant<float SamplingOptions::*, std::int32_t SamplingOptions::*> member;
  double least;
  double most;
  std::string_view help;

  double get(const SamplingOptions& options) const;
  // Throws kInvalidArgument for a value that the option cannot take.
  void set(SamplingOptions& options, double value) const;
};

std::span<const SamplingField> sampling_fields();

// The defaults, overlaid with what a model file recommends.
SamplingOptions recommended_sampling(const Metadata& metadata);

std::string_view stage_name(SamplerStage stage);
// A name such as "top_k", names separated by semicolons, and one letter a stage, as in "kpt".
// They throw kInvalidArgument.
SamplerStage stage_named(std::string_view name);
std::vector<SamplerStage> stages_named(std::string_view names);
std::vector<SamplerStage> stages_lettered(std::string_view letters);

}  // namespace cairn
