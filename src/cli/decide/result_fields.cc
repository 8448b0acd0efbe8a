#include "cli/decide/result_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace cairn {
namespace {

Json answer_fields(const DecideOptions& options, const InputRow& row,
                   const EncodedQuestion& encoded, const Decision& decision) {
  Json result = {{"id", row.id()}};
  if (!row.state_id.empty()) {
    result["state_id"] = row.state_id;
    result["question_id"] = row.named.id;
  }
  result["choice"] = row.named.option_ids[decision.choice()];
  result["option_ids"] = row.named.option_ids;
  result["probabilities"] = decision.probabilities;
  result["option_logits"] = decision.logits;
  result["answer_token_ids"] = encoded.label_tokens;
  if (options.full_vocabulary) {
    result["full_vocab_argmax_id"] = decision.best_token.value();
    result["allowed_token_mass"] = decision.option_mass.value();
  }
  const std::optional<Calibration>& calibration = options.decision.calibration;
  result["readout"] = "last-position logits of the option labels";
  result["probability_status"] = calibration ? "temperature-scaled softmax over the options"
                                             : "uncalibrated softmax over the options";
  if (calibration) {
    result["calibration"] = {{"method", kCalibrationMethod},
                             {"temperature", calibration->temperature}};
  }
  result["stabilize_order"] = options.decision.orders;
  result["input_tokens"] = encoded.branches.front().tokens.size();
  result["prompt_sha256"] = sha256(encoded.text);
  result["prompt_version"] = options.decision.prompt.version();
  return result;
}

Json shared_timing(const Batch& batch, std::span<const Decision> decisions, double seconds) {
  std::size_t suffix_tokens = 0;
  std::size_t together = 0;
  for (std::size_t index = 0; index < decisions.size(); ++index) {
    for (const Branch& branch : batch.encoded[index].branches) {
      suffix_tokens += branch.tokens.size() - branch.trunk;
    }
    for (const Timings& timings : decisions[index].timings) {
      together = std::max(together, timings.batch);
    }
  }
  return {{"total_seconds", seconds},
          {"encode_seconds", batch.encode_seconds},
          {"prefix_tokens", batch.encoded.front().branches.front().trunk},
          {"batch_size", decisions.size()},
          {"branches_per_decode", together},
          {"true_suffix_tokens", suffix_tokens},
          {"padded_suffix_tokens", suffix_tokens}};
}

double forward_seconds(const Decision& decision) {
  std::chrono::duration<double> total{};
  for (const Timings& timings : decision.timings) {
    total += timings.prompt_time;
  }
  return total.count();
}

}  // namespace

std::vector<Json> result_fields(const DecideOptions& options, const Json& model, const Batch& batch,
                                std::span<const Decision> decisions, double seconds) {
  const Json timing = shared_timing(batch, decisions, seconds);
  std::vector<Json> results;
  for (std::size_t index = 0; index < decisions.size(); ++index) {
    const Decision& decision = decisions[index];
    Json result = answer_fields(options, batch.rows[index], batch.encoded[index], decision);
    const std::size_t trunk = batch.encoded[index].branches.front().trunk;
    const std::size_t cached = decision.timings.front().cached_tokens;
    result["mode"] = name_of(options.mode);
    result["prefix_tokens"] = trunk;
    result["cached_tokens"] = cached;
    result["cache_hit"] = trunk > 0 && cached >= trunk;
    if (options.mode == DecideMode::kShared) {
      result["shared_timing"] = timing;
    } else {
      result["forward_seconds"] = forward_seconds(decision);
      result["total_seconds"] = seconds;
    }
    result["model"] = model;
    results.push_back(std::move(result));
  }
  return results;
}

}  // namespace cairn
