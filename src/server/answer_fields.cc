#include "server/answer_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <limits>
#include <vector>

namespace cairn {
namespace {

// A double holds a float exactly, so every digit is printed. JSON has no infinity.
double exact(float value) {
  return std::max(value, std::numeric_limits<float>::lowest());
}

double milliseconds_each(double per_second) {
  return per_second > 0 ? 1000 / per_second : 0;
}

Json scored_token_json(const ScoredToken& entry, const Tokenizer& tokenizer) {
  const std::string piece = tokenizer.piece(entry.token);
  return {{"id", entry.token},
          {"token", piece},
          {"bytes", std::vector<unsigned char>(piece.begin(), piece.end())},
          {"logprob", exact(entry.score)}};
}

std::string_view source_name(CacheSource source) {
  switch (source) {
    case CacheSource::kLive:
      return "live";
    case CacheSource::kCheckpoint:
      return "checkpoint";
    case CacheSource::kDisk:
      return "disk";
    case CacheSource::kNone:
      break;
  }
  return "none";
}

// BeeLlama's words, which give a cause only when nothing was reused.
std::string_view reason_name(const Timings& timings) {
  if (timings.cached_tokens > 0) {
    return "committed";
  }
  switch (timings.cache.reason) {
    case MissReason::kDisabled:
      return "disabled";
    case MissReason::kNoCommonPrefix:
      return "no_common_prefix";
    case MissReason::kNoState:
      return "no_restorable_checkpoint";
    case MissReason::kEvicted:
      return "memory_cleared";
    case MissReason::kDiskRejected:
      return "disk_restore_failed";
    case MissReason::kNone:
    case MissReason::kDiverged:
      break;
  }
  return "none";
}

}  // namespace

Json miss_json(const std::optional<CacheMiss>& miss) {
  if (!miss) {
    return nullptr;
  }
  const std::optional<Passage>& passage = miss->passage;
  return {{"reason", miss->reason},
          {"token", miss->token},
          {"message", passage && passage->message ? Json(*passage->message) : Json()},
          {"role", passage ? Json(passage->role) : Json()},
          {"lost_n", miss->lost_tokens}};
}

Json progress_json(const PromptProgress& progress) {
  return {{"total", progress.total},
          {"cache", progress.cached},
          {"processed", progress.processed},
          {"time_ms", std::chrono::round<std::chrono::milliseconds>(progress.time).count()}};
}

Json timings_json(const Timings& timings, const MessageMap& messages) {
  Json fields = {{"cache_n", timings.cached_tokens},
                 {"cache_lcp_n", timings.cache.common},
                 {"cache_planned_n", timings.cache.planned},
                 {"cache_reprocessed_n", timings.computed_prompt_tokens()},
                 {"cache_source", source_name(timings.cache.source)},
                 {"cache_reason", reason_name(timings)},
                 {"cache_miss", miss_json(find_cache_miss(timings, messages))},
                 {"prompt_n", timings.computed_prompt_tokens()},
                 {"prompt_ms", timings.prompt_time.count()},
                 {"prompt_per_token_ms", milliseconds_each(timings.prompt_per_second())},
                 {"prompt_per_second", timings.prompt_per_second()},
                 {"predicted_n", timings.generated_tokens},
                 {"predicted_ms", timings.generation_time.count()},
                 {"predicted_per_token_ms", milliseconds_each(timings.generated_per_second())},
                 {"predicted_per_second", timings.generated_per_second()}};
  if (timings.has_drafter) {
    fields["draft_n"] = timings.drafted_tokens;
    fields["draft_n_accepted"] = timings.accepted_tokens;
  }
  return fields;
}

Json usage_json(const Timings& timings) {
  Json usage = {{"prompt_tokens", timings.prompt_tokens},
                {"completion_tokens", timings.generated_tokens},
                {"total_tokens", timings.prompt_tokens + timings.generated_tokens},
                {"prompt_tokens_details", {{"cached_tokens", timings.cached_tokens}}}};
  if (timings.reasoning_tokens) {
    usage["completion_tokens_details"] = {{"reasoning_tokens", *timings.reasoning_tokens},
                                          {"visible_tokens", timings.visible_tokens()}};
  }
  return usage;
}

Json logprobs_json(std::span<const Logprobs> logprobs, const Tokenizer& tokenizer) {
  Json list = Json::array();
  for (const Logprobs& position : logprobs) {
    Json entry = scored_token_json(position.chosen, tokenizer);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const ScoredToken& other : position.top) {
      top.push_back(scored_token_json(other, tokenizer));
    }
    list.push_back(std::move(entry));
  }
  return list;
}

Json settings_json(const Request& request) {
  const SamplingOptions& sampling = request.sampling;
  const Json limit = request.max_tokens == Request::kNoLimit ? Json(-1) : Json(request.max_tokens);
  Json settings = {{"seed", sampling.seed},
                   {"n_predict", limit},
                   {"max_tokens", limit},
                   {"stop", request.stop_strings},
                   {"n_probs", request.top_logprobs.value_or(0)},
                   {"cache_prompt", request.cache.enabled},
                   {"ignore_eos", sampling.ignore_eos},
                   {"grammar", sampling.grammar},
                   {"dry_sequence_breakers", sampling.dry_sequence_breakers}};
  for (const SamplingField& field : sampling_fields()) {
    const double value = field.get(sampling);
    const bool is_real = std::holds_alternative<float SamplingOptions::*>(field.member);
    settings[field.name] = is_real ? Json(value) : Json(static_cast<std::int64_t>(value));
  }
  Json& stages = settings["samplers"] = Json::array();
  for (const SamplerStage stage : sampling.stages) {
    stages.push_back(stage_name(stage));
  }
  return settings;
}

}  // namespace cairn
