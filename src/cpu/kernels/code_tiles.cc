// Quantised tiles, multiplied without being expanded to floats.
//
// The rows' scales are folded into a query's factors, which are then rounded. Integer dot products
// with the codes follow, and the zeros add a term of rank one.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <type_traits>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/code_tiles.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/quads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

constexpr std::size_t kStripRows = CodeMatrix::kStripRows;

constexpr std::size_t kVectors = 2;
// Up to this many products unpack the codes as they go; more share one unpacked copy.
constexpr std::size_t kProductsAtOnce = 4;
constexpr std::size_t kUnpackedProductsAtOnce = 6;

// Factors of 8 bits, whose rounding error is small beside that of codes of up to 4.
struct NarrowFactors {
  using Factor = std::int8_t;
  static constexpr std::size_t kStripUnits = kStripQuads;

  static HWY_INLINE void store(I16 rounded, Factor* to) {
    const hn::Rebind<Factor, hn::ScalableTag<std::int16_t>> narrow;
    hn::StoreU(hn::DemoteTo(narrow, rounded), narrow, to);
  }
  // A unit is a quad.
  static constexpr std::size_t quad_of(std::size_t unit) { return unit; }
  static constexpr int shift_of(std::size_t /*unit*/) { return 0; }
  static constexpr unsigned kLanePattern = 0x0101;

  template <std::size_t kProducts>
  static HWY_INLINE void add(const auto& unit, const auto* factors, std::size_t row,
                             I32 (&sums)[kVectors][kProducts]) {
    using Dot = QuadDot<15>;
    add_strip<Dot, kStripQuads>(
        unit,
        [](I32 total, auto partial, std::size_t, std::size_t)
            CAIRN_INLINE_LAMBDA { return Dot::add_unscaled(total, partial); },
        factors, row, sums);
  }
};

// Factors of 16 bits, at half the speed.
struct WideFactors {
  using Factor = std::int16_t;
  static constexpr std::size_t kStripUnits = 2 * kStripQuads;

  // With the middle two of each four swapped, to meet the units.
  static HWY_INLINE void store(I16 rounded, Factor* to) {
    hn::StoreU(hn::Per4LaneBlockShuffle<3, 1, 2, 0>(rounded), kI16, to);
  }
  // A unit is a quad's even or odd bytes, widened.
  static constexpr std::size_t quad_of(std::size_t unit) { return unit / 2; }
  static constexpr int shift_of(std::size_t unit) { return unit % 2 == 0 ? 0 : 8; }
  static constexpr unsigned kLanePattern = 0x0001;

  template <std::size_t kProducts>
  static HWY_INLINE void add(const auto& unit, const auto* factors, std::size_t row,
                             I32 (&sums)[kVectors][kProducts]) {
    CAIRN_UNROLL
    for (std::size_t index = 0; index < kStripUnits; ++index) {
      const U8 codes[kVectors] = {unit(0, index), unit(1, index)};
      CAIRN_UNROLL
      for (std::size_t product = 0; product < kProducts; ++product) {
        const I16 two = hn::BitCast(kI16, broadcast_word(factors[product].codes + row + 2 * index));
        CAIRN_UNROLL
        for (std::size_t vector = 0; vector < kVectors; ++vector) {
          I32& sum = sums[vector][product];
          sum = add_pair_products(sum, hn::BitCast(kI16, codes[vector]), two);
          keep_order(sum);
        }
      }
    }
  }
};

// One product's factors for one part: Σ factor * row = step * Σ code * centred level + constant
template <class Precision>
struct alignas(64) RoundedFactors {
  typename Precision::Factor codes[kLongestPartSide];
  float step;
  float constant;
  float sum;            // Of the factors.
  std::int32_t offset;  // What centres the levels.
  float* output;
};

// Fetches the next page's tile in shares that are spread over all the work on this one. Fetching
// only beside the dot products would leave memory idle half of the time.
class Fetcher {
 public:
  Fetcher(const std::byte* tile, std::size_t bytes, std::size_t shares)
      : next_(tile), left_(bytes), share_(round_up(divide_up(bytes, shares), kCacheLineBytes)) {}

  HWY_INLINE void fetch(std::size_t shares) {
    const std::size_t bytes = std::min(left_, shares * share_);
    for (std::size_t line = 0; line < bytes; line += kCacheLineBytes) {
      prefetch_far(next_ + line, 0);
    }
    next_ += bytes;
    left_ -= bytes;
  }

 private:
  const std::byte* next_;
  std::size_t left_;
  std::size_t share_;
};
// One share goes with each run over kVectors of columns, and this many with each other stage.
constexpr std::size_t kStageShares = 2;

// One part, with its fields as floats and its zeros moved to the middle of the codes' range, where
// the factors' rounding errors cancel.
struct Part {
  CodeMatrix matrix;
  std::size_t first_row;  // Whole strips that cover the rows that count.
  std::size_t end_row;
  std::size_t first_column;
  std::size_t end_column;
  std::size_t first_factor;
  std::size_t first_output;
  std::int32_t middle;
  bool accumulates;
  Fetcher* fetcher;
  alignas(64) float row_scales[kLongestPartSide];
  alignas(64) float row_zeros[kLongestPartSide];
  alignas(64) float column_scales[kLongestPartSide];
  alignas(64) float column_zeros[kLongestPartSide];
};

void load_fields(const Part& part, const std::uint16_t* scales, const std::uint16_t* zeros,
                 std::size_t count, float* scale_values, float* zero_values) {
  const F32 middle = hn::Set(kF32, static_cast<float>(part.middle));
  for (std::size_t index = 0; index < count; index += kLanes) {
    const F32 scale = scales != nullptr ? load_f16(scales + index) : hn::Set(kF32, 1);
    hn::Store(scale, kF32, scale_values + index);
    hn::Store(
        zeros != nullptr ? hn::MulAdd(scale, middle, load_f16(zeros + index)) : hn::Zero(kF32),
        kF32, zero_values + index);
  }
}

template <class Precision>
void round_factors(const Part& part, const float* factors, RoundedFactors<Precision>& result) {
  constexpr float kLargest = std::numeric_limits<typename Precision::Factor>::max();
  const std::size_t end = part.end_row;
  // Two of each, since one chain would wait on itself.
  F32 largest[2];
  F32 constant[2];
  set_zero(largest);
  set_zero(constant);
  for (std::size_t row = part.first_row; row < end; row += 2 * kLanes) {
    CAIRN_UNROLL
    for (std::size_t half = 0; half < 2; ++half) {
      const std::size_t at = row + half * kLanes;
      const F32 factor = hn::LoadU(kF32, factors + at);
      largest[half] =
          hn::Max(largest[half], hn::Abs(factor * hn::Load(kF32, part.row_scales + at)));
      constant[half] = hn::MulAdd(factor, hn::Load(kF32, part.row_zeros + at), constant[half]);
    }
  }
  result.step = hn::ReduceMax(kF32, hn::Max(largest[0], largest[1])) * (1 / kLargest);
  result.constant = hn::ReduceSum(kF32, constant[0] + constant[1]);
  const F32 inverse = hn::Set(kF32, result.step > 1e-37F ? 1 / result.step : 0);
  I32 sum = hn::Zero(kI32);
  for (std::size_t row = part.first_row; row < end; row += 2 * kLanes) {
    const auto round = [&](std::size_t at) CAIRN_INLINE_LAMBDA {
      return hn::NearestInt(hn::LoadU(kF32, factors + at) * hn::Load(kF32, part.row_scales + at) *
                            inverse);
    };
    const I16 rounded = hn::OrderedDemote2To(kI16, round(row), round(row + kLanes));
    Precision::store(rounded, result.codes + row);
    sum = add_pair_products(sum, rounded, hn::Set(kI16, 1));
  }
  const std::int32_t total = hn::ReduceSum(kI32, sum);
  result.sum = result.step * static_cast<float>(total);
  result.offset = -part.middle * total;
}

// `unit(strip, index, vector)` yields the codes.
template <std::size_t kProducts, class Precision>
HWY_INLINE void multiply_columns(const Part& part, std::size_t column,
                                 const RoundedFactors<Precision>* factors, const auto& unit) {
  part.fetcher->fetch(1);
  I32 sums[kVectors][kProducts];
  CAIRN_UNROLL
  for (std::size_t product = 0; product < kProducts; ++product) {
    sums[0][product] = sums[1][product] = hn::Set(kI32, factors[product].offset);
  }
  for (std::size_t row = part.first_row; row < part.end_row; row += kStripRows) {
    Precision::add([&](std::size_t vector, std::size_t index)
                       CAIRN_INLINE_LAMBDA { return unit(row / kStripRows, index, vector); },
                   factors, row, sums);
  }
  CAIRN_UNROLL
  for (std::size_t product = 0; product < kProducts; ++product) {
    const auto& own = factors[product];
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kVectors; ++vector) {
      const std::size_t at = column + vector * kLanes;
      const F32 inner = hn::MulAdd(hn::ConvertTo(kF32, sums[vector][product]),
                                   hn::Set(kF32, own.step), hn::Set(kF32, own.constant));
      F32 total = part.accumulates ? hn::LoadU(kF32, own.output + at) : hn::Zero(kF32);
      total = hn::MulAdd(hn::Load(kF32, part.column_zeros + at), hn::Set(kF32, own.sum), total);
      hn::StoreU(hn::MulAdd(inner, hn::Load(kF32, part.column_scales + at), total), kF32,
                 own.output + at);
    }
  }
}

using UnpackedColumns = U8[kLongestPartSide / kStripRows][WideFactors::kStripUnits][kVectors];

template <class Precision, std::size_t kProducts>
void multiply_unpacked(const Part& part, std::size_t column,
                       const RoundedFactors<Precision>* factors, const UnpackedColumns& unpacked) {
  multiply_columns<kProducts>(part, column, factors,
                              [&](std::size_t strip, std::size_t index, std::size_t vector)
                                  CAIRN_INLINE_LAMBDA { return unpacked[strip][index][vector]; });
}

// Reads kVectors of columns, as CodeMatrix lays them out.
template <std::size_t kBits, bool kTabled = false>
class PackedColumns {
 public:
  using Precision = std::conditional_t<kBits <= 4 && !kTabled, NarrowFactors, WideFactors>;

  HWY_INLINE PackedColumns(const Part& part, std::size_t column)
      : words_{part.matrix.word(0, column), part.matrix.word(0, column + kLanes)} {}

  HWY_INLINE U8 operator()(std::size_t strip, std::size_t index, std::size_t vector) const {
    const std::byte* lines = words_[vector] + strip * kBits * CodeMatrix::kLineBytes;
    auto codes = plane<kLowBits, 0>(lines, index);
    if constexpr (kBits > kLowBits) {
      codes = hn::Or(codes, plane<kBits - kLowBits, kLowBits>(lines, index));
    }
    if constexpr (kTabled) {
      const U8 levels = hn::TableLookupBytes(table_of<kIq4Levels, 128>(), hn::BitCast(kU8, codes));
      codes = hn::And(hn::BitCast(kU16, levels), hn::Set(kU16, 255));
    }
    return hn::BitCast(kU8, codes);
  }

 private:
  static constexpr std::size_t kLowBits = std::bit_floor(kBits);

  template <std::size_t kWidth, int kFrom>
  static HWY_INLINE auto plane(const std::byte* lines, std::size_t index) {
    const std::size_t bit = Precision::quad_of(index) * kWidth;
    const auto* line =
        reinterpret_cast<const std::uint16_t*>(lines + (kFrom + bit / 8) * CodeMatrix::kLineBytes);
    const int shift = static_cast<int>(bit % 8) + Precision::shift_of(index);
    const auto halves = shift_bits(hn::LoadU(kU16, line), shift, kFrom);
    const bool alone = kFrom == 0 && shift + kWidth == 16;
    constexpr unsigned kMask = Precision::kLanePattern * ((1U << kWidth) - 1) << kFrom;
    return alone ? halves : hn::And(halves, hn::Set(kU16, kMask));
  }

  const std::byte* words_[kVectors];
};

template <class Columns, std::size_t kProducts>
void multiply_packed(const Part& part, const RoundedFactors<typename Columns::Precision>* factors) {
  for (std::size_t column = part.first_column; column < part.end_column;
       column += kVectors * kLanes) {
    multiply_columns<kProducts>(part, column, factors, Columns(part, column));
  }
}

template <class Columns>
void multiply_part(const Part& part, std::span<const TileProduct> products) {
  using Precision = typename Columns::Precision;
  RoundedFactors<Precision> factors[kMostTileProducts];
  for (std::size_t index = 0; index < products.size(); ++index) {
    part.fetcher->fetch(kStageShares);
    round_factors(part, products[index].factors + part.first_factor, factors[index]);
    factors[index].output = products[index].output + part.first_output;
  }
  if (products.size() <= kProductsAtOnce) {
    static constexpr std::array kByCount = {
        multiply_packed<Columns, 1>, multiply_packed<Columns, 2>, multiply_packed<Columns, 3>,
        multiply_packed<Columns, 4>};
    kByCount[products.size() - 1](part, factors);
    return;
  }
  // An even share of five or more is never below three.
  static constexpr std::array kByCount = {
      multiply_unpacked<Precision, 3>, multiply_unpacked<Precision, 4>,
      multiply_unpacked<Precision, 5>, multiply_unpacked<Precision, 6>};
  UnpackedColumns unpacked;
  for (std::size_t column = part.first_column; column < part.end_column;
       column += kVectors * kLanes) {
    const Columns packed(part, column);
    for (std::size_t strip = part.first_row / kStripRows; strip < part.end_row / kStripRows;
         ++strip) {
      CAIRN_UNROLL
      for (std::size_t index = 0; index < Precision::kStripUnits; ++index) {
        unpacked[strip][index][0] = packed(strip, index, 0);
        unpacked[strip][index][1] = packed(strip, index, 1);
      }
    }
    for (std::size_t done = 0; done < products.size();) {
      const std::size_t count = even_share(products.size() - done, kUnpackedProductsAtOnce);
      kByCount[count - 3](part, column, &factors[done], unpacked);
      done += count;
    }
  }
}

auto multiplier_for(const CodeMatrix& matrix) {
  switch (matrix.bits) {
    case 2:
      return multiply_part<PackedColumns<2>>;
    case 3:
      return multiply_part<PackedColumns<3>>;
    case 4:
      return matrix.tabled ? multiply_part<PackedColumns<4, true>>
                           : multiply_part<PackedColumns<4>>;
    case 5:
      return multiply_part<PackedColumns<5>>;
    case 6:
      return multiply_part<PackedColumns<6>>;
    default:
      return multiply_part<PackedColumns<8>>;
  }
}

}  // namespace

void multiply_code_tile(const Tile& tile, std::span<const TileProduct> products,
                        std::ptrdiff_t ahead) {
  const bool keys = tile.side == Side::kKeys;
  const auto [begin, end] = token_range(products);
  const std::size_t channels = tile.part_channels();
  const std::size_t first_token = begin / kStripRows * kStripRows;
  const std::size_t end_token = round_up(end, kStripRows);
  Part part;
  part.first_row = keys ? 0 : first_token;
  part.end_row = keys ? channels : end_token;
  part.first_column = keys ? first_token : 0;
  part.end_column = keys ? end_token : channels;
  const std::size_t part_shares = (part.end_column - part.first_column) / (kVectors * kLanes) +
                                  kStageShares * (1 + products.size());
  Fetcher fetcher(tile.data + ahead, ahead == 0 ? 0 : tile.bytes(),
                  tile.parts() * part_shares + kStageShares);
  part.fetcher = &fetcher;
  for (std::size_t first = 0; first < tile.head_size; first += channels) {
    const CodeMatrix& matrix = part.matrix = tile.part(first / channels);
    part.middle = matrix.tabled ? 128 : 1 << (matrix.bits - 1);
    part.accumulates = keys && first > 0;
    part.first_factor = keys ? first : 0;
    part.first_output = keys ? 0 : first;
    fetcher.fetch(kStageShares);
    load_fields(part, matrix.row_scales, matrix.row_zeros, matrix.rows, part.row_scales,
                part.row_zeros);
    load_fields(part, matrix.column_scales, matrix.column_zeros, matrix.columns, part.column_scales,
                part.column_zeros);
    if (!keys) {
      // Tokens that are not written yet may hold anything.
      std::fill(part.row_scales + end, part.row_scales + end_token, 0.0F);
      std::fill(part.row_zeros + end, part.row_zeros + end_token, 0.0F);
    }
    multiplier_for(matrix)(part, products);
  }
  fetcher.fetch(kStageShares);
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
