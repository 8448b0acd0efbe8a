#pragma once

#include <cstddef>

namespace cairn {

// A head's state is stored in bands of this many value channels, [band][key channel][channel], so
// that one band stays in the nearest cache while every token passes through it.
inline constexpr std::size_t kStateBandColumns = 32;

// One head's channels of a causal convolution, over the rows of one sequence.
struct Convolution {
  std::size_t rows;
  std::size_t size;
  std::size_t taps;
  std::size_t stride;    // Between the rows of `weights`, `history` and `input`.
  const float* weights;  // [tap], the oldest token first.
  const float* history;  // The taps - 1 rows before the input.
  const float* input;
  float length;   // What each output row is scaled to; 0 leaves it as it is.
  float epsilon;  // The least length that is divided by.
  float* output;  // [row][size], after SiLU.
};

// One value head, over the rows of one sequence.
struct Recurrence {
  std::size_t rows;
  std::size_t size;
  const float* queries;  // [row][size], as are keys and values.
  const float* keys;
  const float* values;
  const float* decays;  // [row], as are rates.
  const float* rates;
  const float* state_before;
  float* state_after;  // May be state_before.
  float* output;
  std::size_t output_stride;
};

struct DeltaNetKernels {
  void (*convolve)(const Convolution& work);
  void (*advance)(const Recurrence& work);
};

}  // namespace cairn
