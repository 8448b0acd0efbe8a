#pragma once

#include <span>
#include <vector>

namespace cairn {

// softmax(logits / temperature). Decisions and their calibration must agree on it to the last bit.
std::vector<double> scaled_probabilities(std::span<const double> logits, double temperature);

}  // namespace cairn
