#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/row_kernels.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

void normalize(const float* input, const Norm& norm, float* output) {
  const std::size_t size = norm.weight.size();
  const float mean = sum_of_squares(input, size) / static_cast<float>(size);
  const F32 factor = hn::Set(kF32, 1 / std::sqrt(mean + norm.epsilon));
  const float* weight = norm.weight.data();
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    lanes.store(lanes.load(input + offset) * factor * lanes.load(weight + offset), output + offset);
  });
}

void add(const float* left, const float* right, std::size_t size, float* output) {
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    lanes.store(lanes.load(left + offset) + lanes.load(right + offset), output + offset);
  });
}

void scale(const float* input, float factor, std::size_t size, float* output) {
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    lanes.store(lanes.load(input + offset) * hn::Set(kF32, factor), output + offset);
  });
}

void add_scaled(const float* input, float factor, std::size_t size, float* output) {
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    lanes.store(
        hn::MulAdd(lanes.load(input + offset), hn::Set(kF32, factor), lanes.load(output + offset)),
        output + offset);
  });
}

void gate_by_silu(const float* input, const float* gate, std::size_t size, float* output) {
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    const F32 opening = lanes.load(gate + offset);
    lanes.store(lanes.load(input + offset) * opening * sigmoid(opening), output + offset);
  });
}

// (1 + tanh(y)) / 2 is sigmoid(2y).
void gate_by_gelu(const float* input, const float* gate, std::size_t size, float* output) {
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    const F32 x = lanes.load(gate + offset);
    const F32 slope = hn::MulAdd(x * x, hn::Set(kF32, 0.044715F * kSlope), hn::Set(kF32, kSlope));
    lanes.store(lanes.load(input + offset) * x * sigmoid(x * slope), output + offset);
  });
}

void gate_by_sigmoid(const float* input, const float* gate, std::size_t size, float* output) {
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    lanes.store(lanes.load(input + offset) * sigmoid(lanes.load(gate + offset)), output + offset);
  });
}

void soft_cap(float* values, float limit, std::size_t size) {
  const F32 one = hn::Set(kF32, 1.0F);
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    const F32 value = lanes.load(values + offset);
    const F32 small = exp_of_negative(hn::Abs(value) * hn::Set(kF32, -2 / limit));
    const F32 capped = hn::Set(kF32, limit) * (one - small) / (one + small);
    lanes.store(hn::CopySign(capped, value), values + offset);
  });
}

void rotate(float* head, const Rope& rope, const float* turns) {
  const std::size_t pairs = rope.frequencies.size();
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  for (std::size_t pair = 0; pair < pairs; pair += kLanes) {
    const Remainder lanes{std::min(kLanes, pairs - pair)};
    const F32 cosine = lanes.load(turns + pair);
    const F32 sine = lanes.load(turns + pairs + pair);
    // With adjacent pairs, the two vectors are consecutive and hold both members of each pair.
    float* first = adjacent ? head + 2 * pair : head + pair;
    const Remainder first_lanes{adjacent ? std::min(kLanes, 2 * lanes.count) : lanes.count};
    float* second = first + (adjacent ? first_lanes.count : pairs);
    const Remainder second_lanes{2 * lanes.count - first_lanes.count};
    const F32 low = first_lanes.load(first);
    const F32 high = second_lanes.load(second);
    const F32 x = adjacent ? hn::ConcatEven(kF32, high, low) : low;
    const F32 y = adjacent ? hn::ConcatOdd(kF32, high, low) : high;
    const F32 new_x = hn::NegMulAdd(y, sine, x * cosine);
    const F32 new_y = hn::MulAdd(x, sine, y * cosine);
    first_lanes.store(adjacent ? hn::InterleaveWholeLower(kF32, new_x, new_y) : new_x, first);
    second_lanes.store(adjacent ? hn::InterleaveWholeUpper(kF32, new_x, new_y) : new_y, second);
  }
}

// The butterflies between the lanes of one vector.
HWY_INLINE F32 mix_lanes(F32 values) {
  const I32 lane = hn::Iota(kI32, 0);
  CAIRN_UNROLL
  for (int stride = 1; stride < static_cast<int>(kLanes); stride *= 2) {
    const I32 bit = hn::Set(kI32, stride);
    const F32 partner =
        stride == 1   ? hn::Shuffle2301(values)
        : stride == 2 ? hn::Shuffle1032(values)
                      : hn::TableLookupLanes(values, hn::IndicesFromVec(kF32, hn::Xor(lane, bit)));
    const auto subtracts = hn::RebindMask(kF32, hn::TestBit(lane, bit));
    values =
        hn::MulAdd(values, hn::IfThenElse(subtracts, hn::Set(kF32, -1), hn::Set(kF32, 1)), partner);
  }
  return values;
}

HWY_INLINE void butterfly(F32& low, F32& high) {
  const F32 sum = low + high;
  high = low - high;
  low = sum;
}

void hadamard(float* values, std::size_t size, std::size_t width) {
  if (width == 1) {
    return;
  }
  // The narrowest transform is done in registers, and the rest in passes over memory.
  constexpr std::size_t kNarrowest = 64;
  constexpr std::size_t kVectors = kNarrowest / kLanes;
  const F32 factor = hn::Set(kF32, 1 / std::sqrt(static_cast<float>(width)));
  for (float* block = values; block < values + size; block += kNarrowest) {
    F32 mixed[kVectors];
    CAIRN_UNROLL
    for (std::size_t index = 0; index < kVectors; ++index) {
      mixed[index] = mix_lanes(hn::LoadU(kF32, block + index * kLanes) * factor);
    }
    CAIRN_UNROLL
    for (std::size_t stride = 1; stride < kVectors; stride *= 2) {
      CAIRN_UNROLL
      for (std::size_t index = 0; index < kVectors; ++index) {
        if ((index & stride) == 0) {
          butterfly(mixed[index], mixed[index + stride]);
        }
      }
    }
    CAIRN_UNROLL
    for (std::size_t index = 0; index < kVectors; ++index) {
      hn::StoreU(mixed[index], kF32, block + index * kLanes);
    }
  }
  for (std::size_t stride = kNarrowest; stride < width; stride *= 2) {
    for (std::size_t index = 0; index < size; index += kLanes) {
      if ((index & stride) == 0) {
        F32 low = hn::LoadU(kF32, values + index);
        F32 high = hn::LoadU(kF32, values + index + stride);
        butterfly(low, high);
        hn::StoreU(low, kF32, values + index);
        hn::StoreU(high, kF32, values + index + stride);
      }
    }
  }
}

// Rounds one block and returns its scale. `sums` gets the sum of each 16 codes.
template <std::size_t kColumns>
HWY_INLINE float quantize_block(const float* input, std::int8_t* codes, std::int16_t* sums) {
  F32 largest = hn::Zero(kF32);
  F32 poison = hn::Zero(kF32);
  for (std::size_t column = 0; column < kColumns; column += kLanes) {
    const F32 value = hn::LoadU(kF32, input + column);
    largest = hn::Max(largest, hn::Abs(value));
    poison = hn::Or(poison, hn::VecFromMask(kF32, hn::IsNaN(value)));
  }
  const float step = hn::ReduceMax(kF32, largest) / 127;
  const F32 inverse = hn::Set(kF32, step > 1e-30F ? 1 / step : 0);
  const hn::Rebind<std::int8_t, hn::ScalableTag<float>> narrow;
  for (std::size_t group = 0; group < kColumns / 16; ++group) {
    I32 sum = hn::Zero(kI32);
    CAIRN_UNROLL
    for (std::size_t offset = 0; offset < 16; offset += kLanes) {
      const std::size_t column = 16 * group + offset;
      const I32 code = hn::NearestInt(hn::LoadU(kF32, input + column) * inverse);
      hn::StoreU(hn::DemoteTo(narrow, code), narrow, codes + column);
      sum += code;
    }
    sums[group] = static_cast<std::int16_t>(hn::ReduceSum(kI32, sum));
  }
  // Damaged weights must show in the logits, not round to something plausible.
  return hn::AllFalse(kF32, hn::IsNaN(poison)) ? step : NAN;
}

void quantize(const float* input, std::size_t size, InputFormat format, InputChunk* chunks,
              std::size_t stride) {
  for (std::size_t column = 0; column < size; column += kChunkColumns, chunks += stride) {
    if (format == InputFormat::kSuperBlocks) {
      InputChunk::SuperBlock block;
      block.scale = quantize_block<kChunkColumns>(input + column, chunks->codes, block.sums_of_16);
      for (std::size_t group = 0; group < 8; ++group) {
        block.sums_of_32[group] = static_cast<std::int16_t>(block.sums_of_16[2 * group] +
                                                            block.sums_of_16[2 * group + 1]);
      }
      chunks->super = block;
      continue;
    }
    InputChunk::SmallBlocks blocks = {};
    for (std::size_t block = 0; block < std::min(kChunkColumns, size - column) / 32; ++block) {
      std::int16_t sums[2];
      blocks.scales[block] =
          quantize_block<32>(input + column + 32 * block, chunks->codes + 32 * block, sums);
      blocks.sums[block] = blocks.scales[block] * static_cast<float>(sums[0] + sums[1]);
    }
    chunks->small = blocks;
  }
}

}  // namespace

void add_row_kernels(Kernels& kernels) {
  kernels.rows = {normalize,       add,      scale,  add_scaled, gate_by_silu, gate_by_gelu,
                  gate_by_sigmoid, soft_cap, rotate, hadamard,   quantize};
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
