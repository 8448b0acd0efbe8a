#pragma once

#include <cstdint>
#include <span>

namespace cairn {

// Passes over a whole vocabulary, for measuring a model. They take no part in computing logits, so
// they always use the best instruction set. Any thread may call them.

struct LogitRange {
  float lowest = 0;
  float highest = 0;
  double log_sum_exp = 0;  // Not finite if any logit is not.
};

LogitRange measure_logits(std::span<const float> logits);

// codes[i] = round((logits[i] - floor) * factor), clamped to 16 bits.
void round_logits(std::span<const float> logits, float floor, float factor, std::uint16_t* codes);

// Log-probabilities, each `step * code + floor`.
struct CodedLogprobs {
  float step = 0;
  float floor = 0;
  std::span<const std::uint16_t> codes;
};

struct DivergenceSums {
  double divergence = 0;  // Of p (ln p - ln q), with p from the base and q from the logits.
  double mass = 0;        // Of p.
  std::uint16_t highest_code = 0;
};

// The sums leave out tokens whose base log-probability is not above `cutoff`.
DivergenceSums sum_divergence(const CodedLogprobs& base, float cutoff, const float* logits,
                              float log_sum_exp);

}  // namespace cairn
