#include "text/logits.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace cairn {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr std::size_t kBlock = 32;

bool ranks_before(const ScoredToken& left, const ScoredToken& right) {
  return left.score != right.score ? left.score > right.score : left.token < right.token;
}

// Counts without branching, so that it becomes vector code. A NaN is never at most `floor`.
bool all_at_most(const float* block, float floor) {
  unsigned count = 0;
  for (std::size_t i = 0; i < kBlock; ++i) {
    count += block[i] <= floor ? 1 : 0;
  }
  return count == kBlock;
}

// ln Σ exp(logit - highest), in doubles, so that every digit of the resulting floats is right.
double log_sum_above(std::span<const float> logits, double highest) {
  double sum = 0;
  for (const float logit : logits) {
    sum += std::exp(logit - highest);
  }
  return std::log(sum);
}

}  // namespace

void check_logit(float logit) {
  if (!(logit < kInfinity)) {
    fail(ErrorCode::kBadModel,
         "the model's output is not a number, so its weights are probably damaged; download or "
         "convert it again");
  }
}

std::vector<ScoredToken> top_logits(std::span<const float> logits, std::size_t count,
                                    const std::vector<bool>& skipped) {
  std::vector<ScoredToken> best;  // A heap with the worst in front.
  float floor = -kInfinity;
  for (std::size_t begin = 0; count > 0 && begin < logits.size(); begin += kBlock) {
    const std::size_t end = std::min(begin + kBlock, logits.size());
    if (end - begin == kBlock && all_at_most(&logits[begin], floor)) {
      continue;
    }
    for (std::size_t id = begin; id < end; ++id) {
      if (logits[id] <= floor || (!skipped.empty() && skipped[id])) {
        continue;
      }
      check_logit(logits[id]);
      if (best.size() == count) {
        std::ranges::pop_heap(best, ranks_before);
        best.pop_back();
      }
      best.push_back({static_cast<Token>(id), logits[id]});
      std::ranges::push_heap(best, ranks_before);
      floor = best.size() == count ? best.front().score : floor;
    }
  }
  std::ranges::sort_heap(best, ranks_before);
  return best;
}

Logprobs compute_logprobs(std::span<const float> logits, Token chosen, std::size_t top_count) {
  Logprobs result;
  result.top = top_logits(logits, std::max<std::size_t>(top_count, 1));
  const double highest = result.top.at(0).score;
  result.top.resize(std::min(result.top.size(), top_count));

  const double log_sum = log_sum_above(logits, highest);
  const auto to_logprob = [&](float logit) {
    return static_cast<float>(logit - highest - log_sum);
  };
  result.chosen = {chosen, to_logprob(logits[static_cast<std::size_t>(chosen)])};
  for (ScoredToken& entry : result.top) {
    entry.score = to_logprob(entry.score);
  }
  return result;
}

Scores read_scores(std::span<const float> logits, const Readout& readout) {
  Scores scores;
  for (const Token token : readout.tokens) {
    check_logit(scores.logits.emplace_back(logits[static_cast<std::size_t>(token)]));
  }
  if (readout.full_vocabulary) {
    const ScoredToken best = top_logits(logits, 1).at(0);
    scores.best = best.token;
    scores.log_total = best.score + log_sum_above(logits, best.score);
  }
  return scores;
}

}  // namespace cairn
