#pragma once

#include <vector>

#include "program/value.h"

// The ops of a residual that is several streams, which lie side by side in one value.
namespace cairn::op {

// Normalises each stream with its own norm. It may work in place.
struct NormStreams {
  Value input;
  std::vector<Norm> norms;
  Value output;
};

// output = Σ input[stream]
struct SumStreams {
  Value input;
  Value output;
};

// output[stream] = input * gain * sigmoid(gates[stream]), or += when accumulating.
struct SpreadStreams {
  Value input;
  Value gates;  // One channel a stream.
  float gain = 1;
  Value output;
  bool accumulate = false;
};

// With d = left[stream] · right[stream] / sqrt(a stream's width):
//
//   output[stream] = sign(d) * sqrt(max(|d|, kLeast))
struct MatchStreams {
  static constexpr float kLeast = 1e-6F;

  Value left;
  Value right;
  Value output;  // One channel a stream.
};

}  // namespace cairn::op
