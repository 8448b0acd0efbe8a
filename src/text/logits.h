#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"

namespace cairn {

struct ScoredToken {
  Token token = 0;
  float score = 0;

  bool operator==(const ScoredToken&) const = default;
};

// Throws kBadModel for NaN and positive infinity, which only damaged weights or an overflow give.
void check_logit(float logit);

// The `count` highest logits, best first and the lower id first among equals, leaving out the
// tokens that `skipped` marks. It costs about one read of `logits`, and checks them.
std::vector<ScoredToken> top_logits(std::span<const float> logits, std::size_t count,
                                    const std::vector<bool>& skipped = {});

// The model's own log-probabilities at one position, before any bias or sampling.
struct Logprobs {
  ScoredToken chosen;
  std::vector<ScoredToken> top;

  bool operator==(const Logprobs&) const = default;
};

Logprobs compute_logprobs(std::span<const float> logits, Token chosen, std::size_t top_count);

}  // namespace cairn
