#pragma once

#include <cstddef>
#include <optional>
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

// Which logits to read at the end of a prompt.
struct Readout {
  std::vector<Token> tokens;
  bool full_vocabulary = false;  // Also what needs every logit, which costs the whole output layer.
};

struct Scores {
  std::vector<float> logits;  // Of Readout::tokens.
  // With full_vocabulary: ln Σ exp(logit), and the token with the highest logit.
  std::optional<double> log_total = {};
  std::optional<Token> best = {};

  bool operator==(const Scores&) const = default;
};

// Without full_vocabulary it reads no other logit.
Scores read_scores(std::span<const float> logits, const Readout& readout);

}  // namespace cairn
