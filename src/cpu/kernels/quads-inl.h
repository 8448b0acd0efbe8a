// Integer dot products with one output a lane.
//
// A quad is a vector that holds four consecutive codes of each of kLanes rows. It is multiplied
// with the same four activations in every lane, so no sum ever crosses lanes. A strip is eight
// quads: 32 columns.
#if defined(CAIRN_CPU_KERNELS_QUADS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAIRN_CPU_KERNELS_QUADS_INL_H
#undef CAIRN_CPU_KERNELS_QUADS_INL_H
#else
#define CAIRN_CPU_KERNELS_QUADS_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {

inline constexpr std::size_t kStripQuads = 8;
inline constexpr std::size_t kStripColumns = 32;

// The same four bytes in every lane. Loaded as a float, it needs no arithmetic unit.
HWY_INLINE I32 broadcast_word(const void* bytes) {
  float word;
  std::memcpy(&word, bytes, sizeof(word));
  return hn::BitCast(kI32, hn::Set(kF32, word));
}

// Stops the compiler from regrouping a chain of integer sums, which would spill its registers.
template <class V>
HWY_INLINE void keep_order([[maybe_unused]] V& sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
}

// Moves bit `from` of each lane to bit `to`.
template <class V>
HWY_INLINE V shift_bits(V lanes, int from, int to) {
  return from > to ? hn::ShiftRightSame(lanes, from - to)
                   : (from < to ? hn::ShiftLeftSame(lanes, to - from) : lanes);
}

// kValues raised by kOffset, for TableLookupBytes.
template <const std::array<int, 16>& kValues, int kOffset>
HWY_INLINE U8 table_of() {
  alignas(16) static constexpr std::array<std::uint8_t, 16> kTable = [] {
    std::array<std::uint8_t, 16> table = {};
    for (std::size_t code = 0; code < table.size(); ++code) {
      table[code] = static_cast<std::uint8_t>(kValues[code] + kOffset);
    }
    return table;
  }();
  return hn::LoadDup128(kU8, kTable.data());
}

// total + the dot product of each lane's two 16-bit halves.
HWY_INLINE I32 add_pair_products(I32 total, I16 left, I16 right) {
#if HWY_ARCH_X86
  // One instruction with VNNI. On NEON this would add the lanes of `total` to each other.
  I32 odd = hn::Zero(kI32);
  const I32 even = hn::ReorderWidenMulAccumulate(kI32, left, right, total, odd);
  return hn::RearrangeToOddPlusEven(even, odd);
#else
  return total + hn::WidenMulPairwiseAdd(kI32, left, right);
#endif
}

// QuadDot takes dot products of codes from 0 to kLargest with activations from -127 to 127. A
// Partial holds the sum of up to kRun quads, and is then folded into a 32-bit total.
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3_DL

// Without VNNI, x86 multiplies bytes into 16-bit sums of pairs.
inline constexpr bool kPairwise = true;
// Those saturate on whole unsigned bytes, so whole bytes stay signed.
inline constexpr int kByteOffset = 0;

template <int kLargest>
struct QuadDot {
  using Partial = I16;

  static constexpr bool kSigned = kLargest > 127;
  static constexpr std::size_t kRun =
      std::clamp(std::bit_floor(32767U / (254U * kLargest)), 1U, 8U);

  static HWY_INLINE Partial zero() { return hn::Zero(kI16); }
  static HWY_INLINE Partial add(Partial sum, U8 codes, I32 activations) {
    I8 values = hn::BitCast(kI8, activations);
    if constexpr (kSigned) {
      values = hn::IfNegativeThenNegOrUndefIfZero(hn::BitCast(kI8, codes), values);
      codes = hn::BitCast(kU8, hn::Abs(hn::BitCast(kI8, codes)));
    }
    return sum + hn::SatWidenMulPairwiseAdd(kI16, codes, values);
  }
  // One half of each lane of `pairs`, in the form that add_scaled takes.
  static HWY_INLINE Partial factor(I16 pairs, std::size_t half) {
    return half == 0 ? hn::DupEven(pairs) : hn::DupOdd(pairs);
  }
  static HWY_INLINE I32 add_scaled(I32 total, Partial sum, Partial scale) {
    return add_pair_products(total, sum, scale);
  }
  static HWY_INLINE I32 add_unscaled(I32 total, Partial sum) {
    return add_pair_products(total, sum, hn::Set(kI16, 1));
  }
};

#else

inline constexpr bool kPairwise = false;
// Codes must be unsigned, so signed bytes are stored this much too high.
inline constexpr int kByteOffset = 128;

template <int kLargest>
struct QuadDot {
  using Partial = I32;

  static constexpr bool kSigned = false;
  static constexpr std::size_t kRun = kStripQuads;

  static HWY_INLINE Partial zero() { return hn::Zero(kI32); }
  static HWY_INLINE Partial add(Partial sum, U8 codes, I32 activations) {
    return hn::SumOfMulQuadAccumulate(kI32, codes, hn::BitCast(kI8, activations), sum);
  }
  static HWY_INLINE Partial factor(I16 pairs, std::size_t half) {
    return half == 0 ? hn::PromoteEvenTo(kI32, pairs) : hn::PromoteOddTo(kI32, pairs);
  }
  static HWY_INLINE I32 add_scaled(I32 total, Partial sum, Partial scale) {
    return total + sum * scale;
  }
  static HWY_INLINE I32 add_unscaled(I32 total, Partial sum) { return total + sum; }
};

#endif

// Adds the products of one strip to totals[panel][token]. `quad(panel, index)` yields its codes,
// and `fold(total, partial, panel, index)` adds a run of kRun quads that starts at `index`.
template <class Dot, std::size_t kRun, std::size_t kPanels, std::size_t kTokens>
HWY_INLINE void add_strip(const auto& quad, const auto& fold, const auto* tokens,
                          std::size_t column, I32 (&totals)[kPanels][kTokens]) {
  CAIRN_UNROLL
  for (std::size_t first = 0; first < kStripQuads; first += kRun) {
    typename Dot::Partial partials[kPanels][kTokens];
    CAIRN_UNROLL
    for (std::size_t index = first; index < first + kRun; ++index) {
      U8 codes[kPanels];
      CAIRN_UNROLL
      for (std::size_t panel = 0; panel < kPanels; ++panel) {
        codes[panel] = quad(panel, index);
      }
      CAIRN_UNROLL
      for (std::size_t token = 0; token < kTokens; ++token) {
        const I32 values = broadcast_word(tokens[token].codes + column + 4 * index);
        CAIRN_UNROLL
        for (std::size_t panel = 0; panel < kPanels; ++panel) {
          auto& partial = partials[panel][token];
          partial = Dot::add(index == first ? Dot::zero() : partial, codes[panel], values);
          keep_order(partial);
          if (index + 1 == first + kRun) {
            totals[panel][token] = fold(totals[panel][token], partial, panel, first);
            keep_order(totals[panel][token]);
          }
        }
      }
    }
  }
}

// kQuads quads of kBits-bit codes, stored as a plane of 8, 4 or 2 bits and one of the rest. A
// plane stacks consecutive quads in the same bytes, so a shift and a mask bring one out.
template <std::size_t kBits, std::size_t kQuads = kStripQuads>
struct Planes {
  static constexpr std::size_t kLowBits = std::bit_floor(kBits);
  static constexpr std::size_t kHighBits = kBits - kLowBits;
  static constexpr std::size_t kLowBytes = kQuads * kLowBits / 8 * kVectorBytes;
  static constexpr std::size_t kBytes = kQuads * kBits / 8 * kVectorBytes;
  static_assert(kQuads * kLowBits % 8 == 0 && kQuads * kHighBits % 8 == 0);

  // Stores one row's 4 * kQuads codes.
  static HWY_INLINE void write(const std::uint8_t* codes, std::size_t lane, std::uint8_t* planes) {
    write_plane<kLowBits, 0>(codes, planes + 4 * lane);
    if constexpr (kHighBits > 0) {
      write_plane<kHighBits, kLowBits>(codes, planes + kLowBytes + 4 * lane);
    }
  }

  static HWY_INLINE U8 quad(const std::uint8_t* planes, std::size_t index) {
    const U8 low = read_plane<kLowBits, 0>(planes, index);
    if constexpr (kHighBits > 0) {
      return hn::Or(low, read_plane<kHighBits, kLowBits>(planes + kLowBytes, index));
    }
    return low;
  }

 private:
  template <std::size_t kWidth, std::size_t kFrom>
  static HWY_INLINE void write_plane(const std::uint8_t* codes, std::uint8_t* plane) {
    constexpr std::size_t kStacked = 8 / kWidth;
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kQuads / kStacked; ++vector) {
      std::uint32_t word = 0;
      CAIRN_UNROLL
      for (std::size_t level = 0; level < kStacked; ++level) {
        std::uint32_t four = 0;
        std::memcpy(&four, codes + 4 * (vector * kStacked + level), 4);
        word |= (four >> kFrom & 0x01010101U * ((1U << kWidth) - 1)) << (level * kWidth);
      }
      std::memcpy(plane + vector * kVectorBytes, &word, 4);
    }
  }

  template <std::size_t kWidth, int kTo>
  static HWY_INLINE U8 read_plane(const std::uint8_t* plane, std::size_t index) {
    constexpr std::size_t kStacked = 8 / kWidth;
    const U8 bytes = hn::LoadU(kU8, plane + index / kStacked * kVectorBytes);
    if constexpr (kWidth == 8) {
      return bytes;
    }
    const auto words =
        shift_bits(hn::BitCast(kU16, bytes), static_cast<int>(index % kStacked * kWidth), kTo);
    return hn::And(hn::BitCast(kU8, words), hn::Set(kU8, ((1U << kWidth) - 1) << kTo));
  }
};

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
