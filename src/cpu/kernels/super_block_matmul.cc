// Weight types with one float scale for 256 columns and an integer one for each group in them.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/super_block_matmul.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/panel_matmul-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

// output += scale * Σ group_scale * code * input - minimum * Σ group_minimum * input
template <int kLargestCode, std::size_t kGroupColumns>
struct SuperBlocks {
  using Dot = QuadDot<kLargestCode>;

  static constexpr InputFormat kInput = InputFormat::kSuperBlocks;
  static constexpr std::size_t kColumns = kChunkColumns;
  static constexpr std::size_t kGroups = kColumns / kGroupColumns;
  static constexpr std::size_t kRun = std::min(Dot::kRun, kGroupColumns / 4);
  static constexpr std::size_t kTokensAtOnce = kPairwise && kRun < 4 ? 4 : 6;

  struct Scales {
    // GCC compiles an implicit one for no target, and on NEON it then cannot call the vectors' own.
    HWY_INLINE Scales() {}

    typename Dot::Partial group_scales[kGroups];
    I16 group_minimums[kGroups / 2];  // Two groups a lane.
    F32 scale;
    F32 minimum;
  };

  template <std::size_t kPanels, std::size_t kTokens>
  static HWY_INLINE void add_block(const auto& quad, const auto& scales, const InputChunk* tokens,
                                   std::size_t /*block*/, float* output) {
    I32 totals[kPanels][kTokens];
    set_zero(totals);
    for (std::size_t strip = 0; strip < kColumns / kStripColumns; ++strip) {
      add_strip<Dot, kRun>(
          [&](std::size_t panel, std::size_t index)
              CAIRN_INLINE_LAMBDA { return quad(panel, strip, index); },
          [&](I32 total, auto partial, std::size_t panel, std::size_t index) CAIRN_INLINE_LAMBDA {
            const std::size_t group = strip * (kGroups / 8) + 4 * index / kGroupColumns;
            return Dot::add_scaled(total, partial, scales(panel).group_scales[group]);
          },
          tokens, strip * kStripColumns, totals);
    }
    CAIRN_UNROLL
    for (std::size_t token = 0; token < kTokens; ++token) {
      const InputChunk::SuperBlock& input = tokens[token].super;
      CAIRN_UNROLL
      for (std::size_t panel = 0; panel < kPanels; ++panel) {
        F32 sum = hn::ConvertTo(kF32, totals[panel][token]) * scales(panel).scale;
        if constexpr (!Dot::kSigned) {
          sum = hn::NegMulAdd(weigh_minimums(scales(panel), input), scales(panel).minimum, sum);
        }
        float* sums = output + token * kTileRows + panel * kLanes;
        hn::Store(hn::MulAdd(sum, hn::Set(kF32, input.scale), hn::Load(kF32, sums)), kF32, sums);
      }
    }
  }

  static HWY_INLINE F32 weigh_minimums(const Scales& scales, const InputChunk::SuperBlock& input) {
    const std::int16_t* sums = kGroupColumns == 16 ? input.sums_of_16 : input.sums_of_32;
    I32 total = hn::Zero(kI32);
    CAIRN_UNROLL
    for (std::size_t pair = 0; pair < kGroups / 2; ++pair) {
      const I16 two_sums = hn::BitCast(kI16, broadcast_word(sums + 2 * pair));
      total = add_pair_products(total, scales.group_minimums[pair], two_sums);
    }
    return hn::ConvertTo(kF32, total);
  }
};

// A block's kCount integer factors of kBits, stored kBias too high.
template <std::size_t kCount, std::size_t kBits, int kBias = 0>
struct Factors {
  using Stored = Planes<kBits, kCount / 4>;

  // With the middle two of each four swapped, the even and odd bytes are consecutive pairs.
  static void write(const std::uint8_t* factors, std::size_t lane, std::uint8_t* planes) {
    std::uint8_t swapped[kCount];
    for (std::size_t index = 0; index < kCount; ++index) {
      swapped[index] = factors[index / 4 * 4 + index % 2 * 2 + index % 4 / 2];
    }
    Stored::write(swapped, lane, planes);
  }

  static HWY_INLINE I16 pair(const std::uint8_t* planes, std::size_t index) {
    const I16 bytes = hn::BitCast(kI16, Stored::quad(planes, index / 2));
    return hn::ShiftRight<8>(index % 2 == 0 ? hn::ShiftLeft<8>(bytes) : bytes) -
           hn::Set(kI16, kBias);
  }
};

// With kHasMinimums: weight = scale * group_scale * code - minimum * group_minimum.
// Without: weight = scale * group_scale * (kStep * code - kOffset).
template <class BlockArithmetic, class GroupFactors, bool kHasMinimums, int kOffset = 0,
          int kStep = 1>
struct Grouped {
  using Arithmetic = BlockArithmetic;
  static constexpr std::size_t kFactorsAt = (kHasMinimums ? 2 : 1) * kHalvesBytes;
  static constexpr std::size_t kScaleBytes = kFactorsAt + GroupFactors::Stored::kBytes;

  static void write_scales(const PlainBlock& plain, std::size_t lane, std::uint8_t* block) {
    write_half(plain.scale, lane, block);
    if constexpr (kHasMinimums) {
      write_half(plain.minimum, lane, block + kHalvesBytes);
    }
    GroupFactors::write(plain.factors, lane, block + kFactorsAt);
  }

  static HWY_INLINE typename Arithmetic::Scales load_scales(const std::uint8_t* block) {
    constexpr std::size_t kPairs = Arithmetic::kGroups / 2;
    typename Arithmetic::Scales scales;
    CAIRN_UNROLL
    for (std::size_t index = 0; index < kPairs; ++index) {
      const I16 pair = GroupFactors::pair(block + kFactorsAt, index);
      scales.group_scales[2 * index] = Arithmetic::Dot::factor(pair, 0);
      scales.group_scales[2 * index + 1] = Arithmetic::Dot::factor(pair, 1);
      scales.group_minimums[index] =
          kHasMinimums ? GroupFactors::pair(block + kFactorsAt, kPairs + index) : pair;
    }
    const F32 scale = load_halves(block);
    scales.scale = kStep == 1 ? scale : scale * hn::Set(kF32, kStep);
    scales.minimum =
        kHasMinimums ? load_halves(block + kHalvesBytes) : scale * hn::Set(kF32, kOffset);
    return scales;
  }
};

struct Q2K : Grouped<SuperBlocks<15, 16>, Factors<32, 4>, true>, PlainStrips<2> {
  static constexpr ggml_type kType = GGML_TYPE_Q2_K;
  static constexpr auto read = read_q2_k;
};

struct Q3K : Grouped<SuperBlocks<15, 16>, Factors<16, 6, 32>, false, 4>, PlainStrips<3> {
  static constexpr ggml_type kType = GGML_TYPE_Q3_K;
  static constexpr auto read = read_q3_k;
};

struct Q4K : Grouped<SuperBlocks<15, 32>, Factors<16, 6>, true>, PlainStrips<4> {
  static constexpr ggml_type kType = GGML_TYPE_Q4_K;
  static constexpr auto read = read_q4_k;
};

struct Q5K : Grouped<SuperBlocks<31, 32>, Factors<16, 6>, true>, PlainStrips<5> {
  static constexpr ggml_type kType = GGML_TYPE_Q5_K;
  static constexpr auto read = read_q5_k;
};

struct Q6K : Grouped<SuperBlocks<63, 16>, Factors<16, 8>, false, 32>, PlainStrips<6> {
  static constexpr ggml_type kType = GGML_TYPE_Q6_K;
  static constexpr auto read = read_q6_k;
};

struct Iq4Xs : Grouped<SuperBlocks<255, 32>, Factors<8, 8>, false, kByteOffset>,
               TableStrips<kIq4Levels, kByteOffset> {
  static constexpr ggml_type kType = GGML_TYPE_IQ4_XS;
  static constexpr auto read = read_iq4_xs;
};

// Its values are the odd numbers from -15 to 15, which is 2 * code - 15. Storing those codes would
// take a quarter more memory than the file, so a strip keeps the grid indices and the signs.
struct Iq3S : Grouped<SuperBlocks<15, 32>, Factors<8, 8>, false, 15, 2> {
  static constexpr ggml_type kType = GGML_TYPE_IQ3_S;
  static constexpr auto read = read_iq3_s;
  static constexpr std::size_t kSignsAt = 2 * kVectorBytes;
  static constexpr std::size_t kTopBitsAt = 3 * kVectorBytes;
  static constexpr std::size_t kStripBytes = kTopBitsAt + kLanes;

  static void write_strip(const std::uint8_t* codes, std::size_t lane, std::uint8_t* strip) {
    Planes<8, 2>::write(codes, lane, strip);
    strip[kTopBitsAt + lane] = codes[8];
    std::uint8_t signs[kStripColumns];
    for (std::size_t column = 0; column < kStripColumns; ++column) {
      signs[column] = codes[12 + column / 8] >> column % 8 & 1;
    }
    Planes<1>::write(signs, lane, strip + kSignsAt);
  }

  HWY_INLINE U8 quad(const std::uint8_t* strip, std::size_t index) const {
    const hn::Rebind<std::uint8_t, hn::ScalableTag<float>> bytes;
    const int position = static_cast<int>(index);
    const I32 lows = hn::BitCast(kI32, Planes<8, 2>::quad(strip, index / 4));
    const I32 tops = hn::PromoteTo(kI32, hn::LoadU(bytes, strip + kTopBitsAt));
    const I32 entry =
        hn::Or(hn::And(hn::ShiftRightSame(lows, position % 4 * 8), hn::Set(kI32, 255)),
               hn::And(hn::ShiftLeftSame(tops, 8 - position), hn::Set(kI32, 256)));
    const U8 positive = hn::BitCast(kU8, hn::GatherIndex(kI32, grid, entry));
    const auto negative = hn::TestBit(hn::LoadU(kU8, strip + kSignsAt), hn::Set(kU8, 1U << index));
    return hn::Xor(positive, hn::IfThenElseZero(negative, hn::Set(kU8, 15)));
  }

  const std::int32_t* grid = iq3_s_grid().data();
};

}  // namespace

void add_super_block_matmuls(Kernels& kernels) {
  for (const MatmulKernel& kernel :
       {PanelMatmul<Q2K>::kernel(), PanelMatmul<Q3K>::kernel(), PanelMatmul<Q4K>::kernel(),
        PanelMatmul<Q5K>::kernel(), PanelMatmul<Q6K>::kernel(), PanelMatmul<Iq4Xs>::kernel(),
        PanelMatmul<Iq3S>::kernel()}) {
    kernels.tuned_matmuls.push_back(kernel);
  }
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
