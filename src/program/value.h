#pragma once

#include <cstddef>
#include <vector>

// What ops are made of.
namespace cairn {

// Names a matrix of activations: one row a token, Program::widths[index] floats a row.
struct Value {
  std::size_t index = 0;
};

// y = x / sqrt(mean(x²) + epsilon) * weight
struct Norm {
  std::vector<float> weight;
  float epsilon = 0;
};

// Rotates the first 2 * frequencies.size() channels of a head by position * frequency.
struct Rope {
  enum class Pairing {
    kAdjacent,  // Channel 2i with 2i + 1.
    kHalves,    // Channel i with i + frequencies.size().
  };
  Pairing pairing = Pairing::kHalves;
  std::vector<double> frequencies;
  double magnitude = 1;
};

enum class Activation {
  kSilu,
  kGelu,  // The tanh approximation.
  kSigmoid,
};

}  // namespace cairn
