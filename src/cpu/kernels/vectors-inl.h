// Vector types and small helpers for all kernels. Highway includes it once for each target.
#if defined(CAIRN_CPU_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAIRN_CPU_KERNELS_VECTORS_INL_H
#undef CAIRN_CPU_KERNELS_VECTORS_INL_H
#else
#define CAIRN_CPU_KERNELS_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// Loops over registers must be unrolled, or their arrays end up in memory.
#define CAIRN_UNROLL _Pragma("GCC unroll 16")
#define CAIRN_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<std::int32_t> kI32;
inline constexpr hn::ScalableTag<std::uint32_t> kU32;
inline constexpr hn::ScalableTag<std::int16_t> kI16;
inline constexpr hn::ScalableTag<std::uint16_t> kU16;
inline constexpr hn::ScalableTag<std::int8_t> kI8;
inline constexpr hn::ScalableTag<std::uint8_t> kU8;
// 16-bit values, one for each float lane.
inline constexpr hn::Rebind<std::uint16_t, hn::ScalableTag<float>> kHalfU16;
inline constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kHalfF16;

using F32 = hn::Vec<hn::ScalableTag<float>>;
using I32 = hn::Vec<hn::ScalableTag<std::int32_t>>;
using I16 = hn::Vec<hn::ScalableTag<std::int16_t>>;
using I8 = hn::Vec<hn::ScalableTag<std::int8_t>>;
using U8 = hn::Vec<hn::ScalableTag<std::uint8_t>>;

inline constexpr std::size_t kLanes = hn::MaxLanes(kF32);
inline constexpr std::size_t kVectorBytes = kLanes * sizeof(float);
inline constexpr std::size_t kCacheLineBytes = 64;

// For an array of vectors, of any rank. On NEON, `= {}` would leave them uninitialised.
template <class Element, std::size_t kCount>
HWY_INLINE void set_zero(Element (&vectors)[kCount]) {
  CAIRN_UNROLL
  for (std::size_t index = 0; index < kCount; ++index) {
    if constexpr (std::is_array_v<Element>) {
      set_zero(vectors[index]);
    } else {
      vectors[index] = hn::Zero(hn::DFromV<Element>());
    }
  }
}

// A whole vector, or the first `count` lanes of the one that ends a row.
struct Whole {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D tag, const hn::TFromD<D>* from) const {
    return hn::LoadU(tag, from);
  }
  HWY_INLINE F32 load(const float* from) const { return hn::LoadU(kF32, from); }
  HWY_INLINE void store(F32 values, float* to) const { hn::StoreU(values, kF32, to); }
};
struct Remainder {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D tag, const hn::TFromD<D>* from) const {
    return hn::LoadN(tag, from, count);
  }
  HWY_INLINE F32 load(const float* from) const { return hn::LoadN(kF32, from, count); }
  HWY_INLINE void store(F32 values, float* to) const { hn::StoreN(values, kF32, to, count); }

  std::size_t count;
};

// Calls body(offset, lanes) for each vector of a row, where `lanes` is Whole or Remainder.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t size, const Body& body) {
  std::size_t offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) {
    body(offset, Whole());
  }
  if (offset < size) {
    body(offset, Remainder{size - offset});
  }
}

template <class Lanes = Whole>
HWY_INLINE F32 load_f16(const std::uint16_t* bits, Lanes lanes = {}) {
  return hn::PromoteTo(kF32, hn::BitCast(kHalfF16, lanes.load(kHalfU16, bits)));
}

// Asks for the cache line `ahead` bytes past `base`, which need not be there.
HWY_INLINE void prefetch(const void* base, std::size_t ahead) {
  __builtin_prefetch(static_cast<const char*>(base) + ahead);
}

// The same for a line that is needed too late to wait in the nearest cache.
HWY_INLINE void prefetch_far(const void* base, std::ptrdiff_t ahead) {
  __builtin_prefetch(static_cast<const char*>(base) + ahead, 0, 2);
}

HWY_INLINE float sum_of_squares(const float* values, std::size_t size) {
  F32 sum = hn::Zero(kF32);
  for_each_vector(size, [&](std::size_t offset, auto lanes) HWY_ATTR {
    const F32 value = lanes.load(values + offset);
    sum = hn::MulAdd(value, value, sum);
  });
  return hn::ReduceSum(kF32, sum);
}

// e^x for x <= 0, within 3e-7. It is 0 below -60, so that no product with it is denormal.
// Highway's Exp covers every argument, in twice the instructions.
HWY_INLINE F32 exp_of_negative(F32 x) {
  // Adding this leaves the nearest integer in the low bits of a float.
  const F32 rounder = hn::Set(kF32, 0x1.8p23F);
  const F32 shifted = hn::MulAdd(x, hn::Set(kF32, 1.44269504F), rounder);
  const F32 twos = shifted - rounder;
  // ln 2 in two parts, the first short enough for its product to be exact.
  F32 rest = hn::NegMulAdd(twos, hn::Set(kF32, 0.693359375F), x);
  rest = hn::NegMulAdd(twos, hn::Set(kF32, -2.12194440e-4F), rest);
  F32 series = hn::Set(kF32, 1.0F / 720);
  CAIRN_UNROLL
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, hn::Set(kF32, term));
  }
  const I32 bits = hn::BitCast(kI32, series) + hn::ShiftLeft<23>(hn::BitCast(kI32, shifted));
  return hn::IfThenZeroElse(x < hn::Set(kF32, -60.0F), hn::BitCast(kF32, bits));
}

HWY_INLINE F32 sigmoid(F32 x) {
  const F32 one = hn::Set(kF32, 1.0F);
  const F32 small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfNegativeThenElse(x, small, one) / (one + small);
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
