// How the float types of weights and of the cache are loaded and stored.
#if defined(CAIRN_CPU_KERNELS_FLOAT_TYPES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAIRN_CPU_KERNELS_FLOAT_TYPES_INL_H
#undef CAIRN_CPU_KERNELS_FLOAT_TYPES_INL_H
#else
#define CAIRN_CPU_KERNELS_FLOAT_TYPES_INL_H
#endif

#include "cpu/kernels/vectors-inl.h"
#include "kv/code_matrix.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {

// Infinity times a weight of 0 would reach queries that cannot see it. NaN stays NaN.
HWY_INLINE F32 saturate(F32 values, float largest) {
  const F32 limit = hn::Set(kF32, largest);
  return hn::IfThenElse(hn::Abs(values) > limit, hn::CopySign(limit, values), values);
}

struct F32Type {
  using Stored = float;
  static HWY_INLINE F32 load(const Stored* from, auto lanes) { return lanes.load(from); }
  static HWY_INLINE void store(F32 values, Stored* to) {
    hn::StoreU(saturate(values, 0x1p127F), kF32, to);
  }
};

struct F16Type {
  using Stored = std::uint16_t;
  static HWY_INLINE F32 load(const Stored* from, auto lanes) { return load_f16(from, lanes); }
  static HWY_INLINE void store(F32 values, Stored* to) {
    hn::StoreU(hn::BitCast(kHalfU16, hn::DemoteTo(kHalfF16, saturate(values, kLargestF16))),
               kHalfU16, to);
  }
};

struct Bf16Type {
  using Stored = std::uint16_t;
  static HWY_INLINE F32 load(const Stored* from, auto lanes) {
    return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, lanes.load(kHalfU16, from))));
  }
  static HWY_INLINE void store(F32 values, Stored* to) {
    const hn::Rebind<hwy::bfloat16_t, hn::ScalableTag<float>> half;
    hn::StoreU(hn::BitCast(kHalfU16, hn::DemoteTo(half, saturate(values, 0x1p127F))), kHalfU16, to);
  }
};

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
