#include <algorithm>
#include <cmath>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/delta_net_kernels.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

constexpr std::size_t kBandVectors = kStateBandColumns / kLanes;

void convolve(const Convolution& work) {
  const std::size_t past = work.taps - 1;
  for (std::size_t row = 0; row < work.rows; ++row) {
    float* output = work.output + row * work.size;
    for_each_vector(work.size, [&](std::size_t channel, auto lanes) CAIRN_INLINE_LAMBDA {
      prefetch(work.input + channel, (row + 4) * work.stride * sizeof(float));
      F32 sum = hn::Zero(kF32);
      for (std::size_t tap = 0; tap < work.taps; ++tap) {
        const float* input = row + tap < past ? work.history + (row + tap) * work.stride
                                              : work.input + (row + tap - past) * work.stride;
        const F32 weight = lanes.load(work.weights + tap * work.stride + channel);
        sum = hn::MulAdd(lanes.load(input + channel), weight, sum);
      }
      lanes.store(sum * sigmoid(sum), output + channel);
    });
    if (work.length > 0) {
      const float length = std::max(std::sqrt(sum_of_squares(output, work.size)), work.epsilon);
      const F32 factor = hn::Set(kF32, work.length / length);
      for_each_vector(work.size, [&](std::size_t channel, auto lanes) HWY_ATTR {
        lanes.store(lanes.load(output + channel) * factor, output + channel);
      });
    }
  }
}

// Each row takes one pass over the band: it updates the state, reads its own output from it, and
// reads what the state recalls for the next row's key. The first row's recall takes its own pass,
// with the same sums.
template <bool kWhole>
void advance_band(const Recurrence& work, std::size_t first_column) {
  const std::size_t size = work.size;
  const std::size_t width = kWhole ? kStateBandColumns : size - first_column;
  const auto lanes = [&](std::size_t vector) {
    if constexpr (kWhole) {
      return Whole();
    } else {
      return Remainder{std::min(kLanes, width - std::min(width, vector * kLanes))};
    }
  };
  const float* before = work.state_before + first_column * size;
  float* after = work.state_after + first_column * size;

  F32 recalled[kBandVectors];
  set_zero(recalled);
  for (std::size_t channel = 0; channel < size; ++channel) {
    const F32 key = hn::Set(kF32, work.keys[channel]);
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kBandVectors; ++vector) {
      const F32 state = lanes(vector).load(before + channel * width + vector * kLanes);
      recalled[vector] = hn::MulAdd(state, key, recalled[vector]);
    }
  }

  for (std::size_t row = 0; row < work.rows; ++row, before = after) {
    const float* queries = work.queries + row * size;
    const float* keys = work.keys + row * size;
    const float* next_keys = row + 1 < work.rows ? keys + size : keys;
    const F32 decay = hn::Set(kF32, work.decays[row]);
    F32 changes[kBandVectors];
    F32 outputs[kBandVectors];
    set_zero(outputs);
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kBandVectors; ++vector) {
      const F32 value =
          lanes(vector).load(work.values + row * size + first_column + vector * kLanes);
      changes[vector] =
          hn::NegMulAdd(recalled[vector], decay, value) * hn::Set(kF32, work.rates[row]);
      recalled[vector] = hn::Zero(kF32);
    }
    for (std::size_t channel = 0; channel < size; ++channel) {
      const F32 key = hn::Set(kF32, keys[channel]);
      const F32 query = hn::Set(kF32, queries[channel]);
      const F32 next_key = hn::Set(kF32, next_keys[channel]);
      CAIRN_UNROLL
      for (std::size_t vector = 0; vector < kBandVectors; ++vector) {
        const std::size_t offset = channel * width + vector * kLanes;
        const F32 state =
            hn::MulAdd(key, changes[vector], lanes(vector).load(before + offset) * decay);
        lanes(vector).store(state, after + offset);
        outputs[vector] = hn::MulAdd(state, query, outputs[vector]);
        recalled[vector] = hn::MulAdd(state, next_key, recalled[vector]);
      }
    }
    float* output = work.output + row * work.output_stride + first_column;
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kBandVectors; ++vector) {
      lanes(vector).store(outputs[vector], output + vector * kLanes);
    }
  }
}

void advance(const Recurrence& work) {
  std::size_t column = 0;
  for (; column + kStateBandColumns <= work.size; column += kStateBandColumns) {
    advance_band<true>(work, column);
  }
  if (column < work.size) {
    advance_band<false>(work, column);
  }
}

}  // namespace

void add_delta_net_kernels(Kernels& kernels) {
  kernels.delta_net = {convolve, advance};
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
