#include "quality/scaled_probabilities.h"

#include <algorithm>
#include <cmath>

namespace cairn {

std::vector<double> scaled_probabilities(std::span<const double> logits, double temperature) {
  const double highest = std::ranges::max(logits);
  std::vector<double> probabilities;
  probabilities.reserve(logits.size());
  double sum = 0;
  for (const double logit : logits) {
    sum += probabilities.emplace_back(std::exp((logit - highest) / temperature));
  }
  for (double& probability : probabilities) {
    probability /= sum;
  }
  return probabilities;
}

}  // namespace cairn
