#include "draft/likeliest.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace cairn {

std::vector<Ranked> highest_scores(std::span<const float> scores, std::size_t count) {
  std::vector<Ranked> best;
  float floor = -std::numeric_limits<float>::infinity();
  const auto ranks = [&floor](float score) { return score > floor; };
  for (auto next = std::ranges::find_if(scores, ranks); next != scores.end();
       next = std::find_if(next + 1, scores.end(), ranks)) {
    best.insert(std::ranges::upper_bound(best, *next, std::greater(), &Ranked::score),
                {static_cast<std::size_t>(next - scores.begin()), *next});
    if (best.size() >= count) {
      best.resize(count);
      floor = best.back().score;
    }
  }
  return best;
}

std::optional<std::size_t> confident_choice(std::span<const float> scores, std::size_t rivals,
                                            double least_probability) {
  const std::vector<Ranked> best = highest_scores(scores, rivals);
  double total = 0;
  for (const Ranked& rival : best) {
    total += std::exp(rival.score - best.front().score);
  }
  if (best.empty() || total * least_probability > 1) {
    return std::nullopt;
  }
  return best.front().index;
}

}  // namespace cairn
