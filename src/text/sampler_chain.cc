#include "text/sampler_chain.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

constexpr std::int32_t kMirostatSampleSize = 100;  // As in llama.cpp.
constexpr std::size_t kMostStages = 32;

// Dividing by a tiny temperature overflows, and its limit is the greedy choice.
float temperature(const SamplingOptions& options) {
  return options.temperature < 1e-6F ? 0 : options.temperature;
}

std::int32_t look_back(std::int32_t last_n, std::size_t longest_sequence) {
  const bool whole = last_n < 0 || std::cmp_greater(last_n, longest_sequence);
  return whole ? static_cast<std::int32_t>(longest_sequence) : last_n;
}

bool has_effect(SamplerStage stage, const SamplingOptions& options) {
  switch (stage) {
    case SamplerStage::kPenalties:
      return options.repeat_penalty != 1 || options.presence_penalty != 0 ||
             options.frequency_penalty != 0;
    case SamplerStage::kDry:
      return options.dry_multiplier != 0;
    case SamplerStage::kTopNSigma:
      return options.top_n_sigma > 0;
    case SamplerStage::kTopK:
      return options.top_k > 0;
    case SamplerStage::kTypicalP:
      return options.typical_p < 1;
    case SamplerStage::kTopP:
      return options.top_p < 1;
    case SamplerStage::kMinP:
      return options.min_p > 0;
    case SamplerStage::kXtc:
      return options.xtc_probability > 0;
    case SamplerStage::kTemperature:
      return true;
    case SamplerStage::kAdaptiveP:
      break;  // It replaces the final draw, wherever it is listed.
  }
  return false;
}

bool uses(SamplerStage stage, const SamplingOptions& options) {
  return options.mirostat == 0 && std::ranges::count(options.stages, stage) > 0;
}

llama_sampler* make_dry(const Tokenizer& tokenizer, const SamplingOptions& options,
                        std::size_t longest_sequence) {
  std::vector<const char*> breakers;
  breakers.reserve(options.dry_sequence_breakers.size());
  for (const std::string& breaker : options.dry_sequence_breakers) {
    breakers.push_back(breaker.c_str());
  }
  return llama_sampler_init_dry(
      tokenizer.vocabulary(), static_cast<std::int32_t>(longest_sequence), options.dry_multiplier,
      options.dry_base, options.dry_allowed_length,
      look_back(options.dry_penalty_last_n, longest_sequence), breakers.data(), breakers.size());
}

llama_sampler* make_stage(SamplerStage stage, const Tokenizer& tokenizer,
                          const SamplingOptions& options, std::size_t longest_sequence) {
  const auto min_keep = static_cast<std::size_t>(options.min_keep);
  switch (stage) {
    case SamplerStage::kPenalties:
      return llama_sampler_init_penalties(look_back(options.repeat_last_n, longest_sequence),
                                          options.repeat_penalty, options.frequency_penalty,
                                          options.presence_penalty);
    case SamplerStage::kDry:
      return make_dry(tokenizer, options, longest_sequence);
    case SamplerStage::kTopNSigma:
      return llama_sampler_init_top_n_sigma(options.top_n_sigma);
    case SamplerStage::kTopK:
      return llama_sampler_init_top_k(options.top_k);
    case SamplerStage::kTypicalP:
      return llama_sampler_init_typical(options.typical_p, min_keep);
    case SamplerStage::kTopP:
      return llama_sampler_init_top_p(options.top_p, min_keep);
    case SamplerStage::kMinP:
      return llama_sampler_init_min_p(options.min_p, min_keep);
    case SamplerStage::kXtc:
      return llama_sampler_init_xtc(options.xtc_probability, options.xtc_threshold, min_keep,
                                    options.seed);
    case SamplerStage::kTemperature:
      return llama_sampler_init_temp_ext(temperature(options), options.dynatemp_range,
                                         options.dynatemp_exponent);
    case SamplerStage::kAdaptiveP:
      break;
  }
  return llama_sampler_init_adaptive_p(options.adaptive_target, options.adaptive_decay,
                                       options.seed);
}

llama_sampler* make_mirostat(const Tokenizer& tokenizer, const SamplingOptions& options) {
  if (options.mirostat == 1) {
    return llama_sampler_init_mirostat(static_cast<std::int32_t>(tokenizer.size()), options.seed,
                                       options.mirostat_tau, options.mirostat_eta,
                                       kMirostatSampleSize);
  }
  return llama_sampler_init_mirostat_v2(options.seed, options.mirostat_tau, options.mirostat_eta);
}

}  // namespace

llama_sampler_ptr make_sampler_chain(const Tokenizer& tokenizer, const SamplingOptions& options,
                                     std::size_t longest_sequence) {
  if (options.stages.size() > kMostStages) {
    fail(ErrorCode::kInvalidArgument, "list at most {} samplers", kMostStages);
  }
  llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  const auto add = [&](llama_sampler* stage) { llama_sampler_chain_add(chain.get(), stage); };
  if (options.mirostat != 0) {
    add(llama_sampler_init_temp(temperature(options)));
    add(make_mirostat(tokenizer, options));
    return chain;
  }
  for (const SamplerStage stage : options.stages) {
    if (has_effect(stage, options)) {
      add(make_stage(stage, tokenizer, options, longest_sequence));
    }
  }
  add(uses(SamplerStage::kAdaptiveP, options)
          ? make_stage(SamplerStage::kAdaptiveP, tokenizer, options, longest_sequence)
          : llama_sampler_init_dist(options.seed));
  return chain;
}

std::size_t penalised_history(const SamplingOptions& options, std::size_t longest_sequence) {
  const auto reach = [&](SamplerStage stage, std::int32_t last_n) {
    const bool active = uses(stage, options) && has_effect(stage, options);
    return active ? static_cast<std::size_t>(look_back(last_n, longest_sequence)) : 0;
  };
  return std::max(reach(SamplerStage::kPenalties, options.repeat_last_n),
                  reach(SamplerStage::kDry, options.dry_penalty_last_n));
}

std::size_t candidates_needed(const SamplingOptions& options) {
  if (options.mirostat != 0) {
    return 0;
  }
  // Once a stage has looked at the whole distribution, only the highest token is sure to remain.
  bool filtered = false;
  for (const SamplerStage stage : options.stages) {
    if (!has_effect(stage, options)) {
      continue;
    }
    switch (stage) {
      case SamplerStage::kPenalties:
      case SamplerStage::kDry:
        if (filtered) {
          return 0;
        }
        break;
      case SamplerStage::kTopK:
        if (!filtered) {
          return static_cast<std::size_t>(options.top_k);
        }
        break;
      case SamplerStage::kTopNSigma:
      case SamplerStage::kTopP:
      case SamplerStage::kMinP:
        filtered = true;
        break;
      case SamplerStage::kTemperature:
        return temperature(options) == 0 && options.dynatemp_range == 0 ? 1 : 0;
      default:
        return 0;
    }
  }
  return 0;
}

}  // namespace cairn
