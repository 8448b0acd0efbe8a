#include "cpu/kernels/softmax_kernels.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/softmax_kernels.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

// One float sum over a vocabulary would lose its many tiny terms, so parts are added as doubles.
constexpr std::size_t kPart = 256;

LogitRange logit_range(std::span<const float> logits) {
  const F32 first = hn::Set(kF32, logits.front());
  F32 lowest = first;
  F32 highest = first;
  F32 poison = hn::Zero(kF32);  // Zero times infinity or NaN is NaN.
  for (std::size_t at = 0; at < logits.size(); at += kLanes) {
    const F32 values = hn::LoadNOr(first, kF32, &logits[at], logits.size() - at);
    lowest = hn::Min(lowest, values);
    highest = hn::Max(highest, values);
    poison = hn::MulAdd(values, hn::Zero(kF32), poison);
  }
  const float top = hn::ReduceMax(kF32, highest);
  const F32 absent = hn::Set(kF32, -INFINITY);
  double sum = hn::ReduceSum(kF32, poison);
  for (std::size_t begin = 0; begin < logits.size(); begin += kPart) {
    F32 part = hn::Zero(kF32);
    for (std::size_t at = begin; at < std::min(begin + kPart, logits.size()); at += kLanes) {
      const F32 values = hn::LoadNOr(absent, kF32, &logits[at], logits.size() - at);
      part += exp_of_negative(values - hn::Set(kF32, top));
    }
    sum += hn::ReduceSum(kF32, part);
  }
  return {hn::ReduceMin(kF32, lowest), top, top + std::log(sum)};
}

void logit_codes(std::span<const float> logits, float floor, float factor, std::uint16_t* codes) {
  for (std::size_t at = 0; at < logits.size(); at += kLanes) {
    const std::size_t left = logits.size() - at;
    const F32 height =
        hn::ZeroIfNegative(hn::LoadN(kF32, &logits[at], left) - hn::Set(kF32, floor));
    const I32 rounded = hn::NearestInt(height * hn::Set(kF32, factor));
    hn::StoreN(hn::DemoteTo(kHalfU16, rounded), kHalfU16, codes + at, left);
  }
}

DivergenceSums divergence_sums(const CodedLogprobs& base, float cutoff, const float* logits,
                               float log_sum_exp) {
  const std::size_t size = base.codes.size();
  DivergenceSums sums;
  I32 highest = hn::Zero(kI32);
  for (std::size_t begin = 0; begin < size; begin += kPart) {
    F32 divergence = hn::Zero(kF32);
    F32 mass = hn::Zero(kF32);
    for (std::size_t at = begin; at < std::min(begin + kPart, size); at += kLanes) {
      const I32 codes = hn::PromoteTo(kI32, hn::LoadN(kHalfU16, &base.codes[at], size - at));
      highest = hn::Max(highest, codes);
      const F32 log_p = hn::MulAdd(hn::ConvertTo(kF32, codes), hn::Set(kF32, base.step),
                                   hn::Set(kF32, base.floor));
      const F32 log_q = hn::LoadN(kF32, logits + at, size - at) - hn::Set(kF32, log_sum_exp);
      const auto counts = hn::And(hn::FirstN(kF32, size - at), log_p > hn::Set(kF32, cutoff));
      const F32 p = hn::IfThenElseZero(counts, exp_of_negative(log_p));
      divergence = hn::MulAdd(p, log_p - log_q, divergence);
      mass += p;
    }
    sums.divergence += hn::ReduceSum(kF32, divergence);
    sums.mass += hn::ReduceSum(kF32, mass);
  }
  sums.highest_code = static_cast<std::uint16_t>(hn::ReduceMax(kI32, highest));
  return sums;
}

}  // namespace
}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cairn {

HWY_EXPORT(logit_range);
HWY_EXPORT(logit_codes);
HWY_EXPORT(divergence_sums);

LogitRange measure_logits(std::span<const float> logits) {
  return HWY_DYNAMIC_DISPATCH(logit_range)(logits);
}

void round_logits(std::span<const float> logits, float floor, float factor, std::uint16_t* codes) {
  HWY_DYNAMIC_DISPATCH(logit_codes)(logits, floor, factor, codes);
}

DivergenceSums sum_divergence(const CodedLogprobs& base, float cutoff, const float* logits,
                              float log_sum_exp) {
  return HWY_DYNAMIC_DISPATCH(divergence_sums)(base, cutoff, logits, log_sum_exp);
}

}  // namespace cairn
#endif
