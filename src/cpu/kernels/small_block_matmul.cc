// Weight types with one float scale for each 32 columns.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/small_block_matmul.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/panel_matmul-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

// output += scale * Σ code * input + minimum * Σ input
template <int kLargestCode>
struct SmallBlocks {
  using Dot = QuadDot<kLargestCode>;

  static constexpr InputFormat kInput = InputFormat::kSmallBlocks;
  static constexpr std::size_t kColumns = 32;
  static constexpr std::size_t kTokensAtOnce = kPairwise && Dot::kRun < 8 ? 4 : 6;

  struct Scales {
    F32 scale;
    F32 minimum;
  };

  template <std::size_t kPanels, std::size_t kTokens>
  static HWY_INLINE void add_block(const auto& quad, const auto& scales, const InputChunk* tokens,
                                   std::size_t block, float* output) {
    I32 totals[kPanels][kTokens];
    set_zero(totals);
    add_strip<Dot, Dot::kRun>([&](std::size_t panel, std::size_t index)
                                  CAIRN_INLINE_LAMBDA { return quad(panel, 0, index); },
                              [](I32 total, auto partial, std::size_t, std::size_t)
                                  CAIRN_INLINE_LAMBDA { return Dot::add_unscaled(total, partial); },
                              tokens, block * kColumns, totals);
    CAIRN_UNROLL
    for (std::size_t token = 0; token < kTokens; ++token) {
      const F32 input_scale = hn::Set(kF32, tokens[token].small.scales[block]);
      const F32 input_sum = hn::Set(kF32, tokens[token].small.sums[block]);
      CAIRN_UNROLL
      for (std::size_t panel = 0; panel < kPanels; ++panel) {
        float* sums = output + token * kTileRows + panel * kLanes;
        F32 sum = hn::ConvertTo(kF32, totals[panel][token]) * scales(panel).scale;
        sum = hn::MulAdd(sum, input_scale, hn::Load(kF32, sums));
        if constexpr (!Dot::kSigned) {
          sum = hn::MulAdd(scales(panel).minimum, input_sum, sum);
        }
        hn::Store(sum, kF32, sums);
      }
    }
  }
};

// weight = scale * (code - kOffset)
template <int kLargestCode, int kOffset>
struct Centred {
  using Arithmetic = SmallBlocks<kLargestCode>;
  static constexpr std::size_t kScaleBytes = kHalvesBytes;

  static void write_scales(const PlainBlock& plain, std::size_t lane, std::uint8_t* block) {
    write_half(plain.scale, lane, block);
  }
  static HWY_INLINE typename Arithmetic::Scales load_scales(const std::uint8_t* block) {
    const F32 scale = load_halves(block);
    return {scale, scale * hn::Set(kF32, -kOffset)};
  }
};

// weight = scale * code + minimum
template <int kLargestCode>
struct WithMinimum {
  using Arithmetic = SmallBlocks<kLargestCode>;
  static constexpr std::size_t kScaleBytes = 2 * kHalvesBytes;

  static void write_scales(const PlainBlock& plain, std::size_t lane, std::uint8_t* block) {
    write_half(plain.scale, lane, block);
    write_half(plain.minimum, lane, block + kHalvesBytes);
  }
  static HWY_INLINE typename Arithmetic::Scales load_scales(const std::uint8_t* block) {
    return {load_halves(block), load_halves(block + kHalvesBytes)};
  }
};

struct Q40 : Centred<15, 8>, PlainStrips<4> {
  static constexpr ggml_type kType = GGML_TYPE_Q4_0;
  static constexpr auto read = read_q4_0;
};

struct Q41 : WithMinimum<15>, PlainStrips<4> {
  static constexpr ggml_type kType = GGML_TYPE_Q4_1;
  static constexpr auto read = read_q4_1;
};

struct Q50 : Centred<31, 16>, PlainStrips<5> {
  static constexpr ggml_type kType = GGML_TYPE_Q5_0;
  static constexpr auto read = read_q5_0;
};

struct Q51 : WithMinimum<31>, PlainStrips<5> {
  static constexpr ggml_type kType = GGML_TYPE_Q5_1;
  static constexpr auto read = read_q5_1;
};

struct Q80 : Centred<255, kByteOffset>, PlainStrips<8> {
  static constexpr ggml_type kType = GGML_TYPE_Q8_0;

  static void read(const std::uint8_t* source, PlainBlock& block) {
    read_q8_0(source, block);
    for (std::size_t column = 0; column < kStripColumns; ++column) {
      block.codes[column] ^= kByteOffset;
    }
  }
};

struct Iq4Nl : Centred<255, kByteOffset>, TableStrips<kIq4Levels, kByteOffset> {
  static constexpr ggml_type kType = GGML_TYPE_IQ4_NL;
  static constexpr auto read = read_q4_0;
};

// Twice the values of FP4, so the scale is half the stored power of two.
constexpr std::array<int, 16> kFp4Values = {0, 1,  2,  3,  4,  6,  8,  12,
                                            0, -1, -2, -3, -4, -6, -8, -12};

struct Mxfp4 : TableStrips<kFp4Values, 12> {
  using Arithmetic = SmallBlocks<31>;
  static constexpr ggml_type kType = GGML_TYPE_MXFP4;
  static constexpr auto read = read_mxfp4;
  static constexpr std::size_t kScaleBytes = kLanes;

  // The exponent field of a float. The two scales that would be denormal become 0.
  static void write_scales(const PlainBlock& plain, std::size_t lane, std::uint8_t* block) {
    block[lane] = static_cast<std::uint8_t>(std::max(plain.scale - 1, 0));
  }
  static HWY_INLINE Arithmetic::Scales load_scales(const std::uint8_t* block) {
    const hn::Rebind<std::uint8_t, hn::ScalableTag<float>> bytes;
    const auto exponents = hn::PromoteTo(kU32, hn::LoadU(bytes, block));
    const F32 scale = hn::BitCast(kF32, hn::ShiftLeft<23>(exponents));
    return {scale, scale * hn::Set(kF32, -12)};
  }
};

}  // namespace

void add_small_block_matmuls(Kernels& kernels) {
  for (const MatmulKernel& kernel :
       {PanelMatmul<Q40>::kernel(), PanelMatmul<Q41>::kernel(), PanelMatmul<Q50>::kernel(),
        PanelMatmul<Q51>::kernel(), PanelMatmul<Q80>::kernel(), PanelMatmul<Iq4Nl>::kernel(),
        PanelMatmul<Mxfp4>::kernel()}) {
    kernels.tuned_matmuls.push_back(kernel);
  }
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
