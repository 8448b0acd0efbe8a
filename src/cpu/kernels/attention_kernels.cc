#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/attention_kernels.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {
namespace {

constexpr std::size_t kQueriesAtOnce = 6;
constexpr std::size_t kKeyTile = HeadPage::kKeyTileTokens;

// Saturates, since an infinite value times a weight of 0 would poison queries that cannot see it.
HWY_INLINE auto round_to_f16(F32 values) {
  const F32 limit = hn::Set(kF32, 65504.0F);
  const F32 finite = hn::IfThenElse(hn::Abs(values) > limit, hn::CopySign(limit, values), values);
  return hn::BitCast(kHalfU16, hn::DemoteTo(kHalfF16, finite));
}

void append(const float* key, const float* value, HeadPage page, std::size_t token) {
  std::fill(page.value(token) + page.head_size, page.value(token + 1), 0);
  for_each_vector(page.head_size, [&](std::size_t first, auto lanes) HWY_ATTR {
    hn::StoreU(round_to_f16(lanes.load(value + first)), kHalfU16, page.value(token) + first);
    std::uint16_t bits[kLanes];
    hn::StoreU(round_to_f16(lanes.load(key + first)), kHalfU16, bits);
    for (std::size_t lane = 0; lane < std::min(kLanes, page.head_size - first); ++lane) {
      *page.key(token, first + lane) = bits[lane];
    }
  });
}

// outputs[query][column...] = Σ factors[query][row] * matrix[row][...], for kVectors of columns.
// Scores and weighted values are both of this form.
template <std::size_t kQueries, std::size_t kVectors>
HWY_INLINE void combine_rows(const float* const* factors, const std::uint16_t* matrix,
                             std::size_t stride, std::size_t begin, std::size_t end,
                             float* const* outputs, std::size_t column,
                             const std::uint16_t*& ahead) {
  F32 sums[kQueries][kVectors] = {};
  for (std::size_t row = begin; row < end; ++row) {
    if constexpr (kQueries < kQueriesAtOnce) {
      CAIRN_UNROLL
      for (std::size_t line = 0; line < kVectors * kLanes * 2; line += kCacheLineBytes) {
        prefetch(ahead, line);
      }
      ahead += kVectors * kLanes;
    }
    F32 entries[kVectors];
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kVectors; ++vector) {
      entries[vector] = load_f16(matrix + row * stride + vector * kLanes);
    }
    CAIRN_UNROLL
    for (std::size_t query = 0; query < kQueries; ++query) {
      const F32 factor = hn::Set(kF32, factors[query][row]);
      CAIRN_UNROLL
      for (std::size_t vector = 0; vector < kVectors; ++vector) {
        sums[query][vector] = hn::MulAdd(factor, entries[vector], sums[query][vector]);
      }
    }
  }
  CAIRN_UNROLL
  for (std::size_t query = 0; query < kQueries; ++query) {
    CAIRN_UNROLL
    for (std::size_t vector = 0; vector < kVectors; ++vector) {
      hn::StoreU(sums[query][vector], kF32, outputs[query] + column + vector * kLanes);
    }
  }
}

// Turns the scores of the tokens that `query` sees into weights, and the page's others into 0.
void weigh_scores(const PageQuery& query, float* scores) {
  const std::size_t first = query.begin / kLanes * kLanes;
  const std::size_t last = round_up(query.end, kLanes);
  std::fill(scores + first, scores + query.begin, -INFINITY);
  std::fill(scores + query.end, scores + last, -INFINITY);
  F32 largest = hn::Set(kF32, -INFINITY);
  for (std::size_t token = first; token < last; token += kLanes) {
    largest = hn::Max(largest, hn::Load(kF32, scores + token));
  }
  largest = hn::MaxOfLanes(kF32, largest);
  F32 total = hn::Zero(kF32);
  for (std::size_t token = first; token < last; token += kLanes) {
    const F32 weight = exp_of_negative(hn::Load(kF32, scores + token) - largest);
    hn::Store(weight, kF32, scores + token);
    total += weight;
  }
  std::fill(scores, scores + first, 0.0F);
  std::fill(scores + last, scores + kPageTokens, 0.0F);
  query.result->largest = hn::GetLane(largest);
  query.result->weight = hn::ReduceSum(kF32, total);
}

template <std::size_t kQueries>
void attend_together(HeadPage page, const PageQuery* queries) {
  // As many as the registers hold.
  constexpr std::size_t kVectors = kQueries <= 2 || kLanes == 16 ? 4 : 2;
  constexpr std::size_t kKeyVectors = std::min(kVectors, kKeyTile / kLanes);
  alignas(64) float scores[kQueries][kPageTokens];
  const float* inputs[kQueries];
  float* weights[kQueries];
  float* outputs[kQueries];
  std::size_t begin = kPageTokens;
  std::size_t end = 0;
  for (std::size_t index = 0; index < kQueries; ++index) {
    inputs[index] = queries[index].query;
    weights[index] = scores[index];
    outputs[index] = queries[index].result->values;
    begin = std::min(begin, queries[index].begin);
    end = std::max(end, queries[index].end);
  }

  // Values are read in columns, which no prefetcher foresees: fetch them while scoring.
  const std::uint16_t* ahead = page.value(0);
  for (std::size_t token = begin / kKeyTile * kKeyTile; token < end;
       token += kKeyVectors * kLanes) {
    combine_rows<kQueries, kKeyVectors>(inputs, page.key(token), kKeyTile, 0, page.head_size,
                                        weights, token, ahead);
  }
  for (std::size_t index = 0; index < kQueries; ++index) {
    weigh_scores(queries[index], scores[index]);
  }
  const std::size_t stride = HeadPage::value_stride(page.head_size);
  std::size_t column = 0;
  for (; column + kVectors * kLanes <= stride; column += kVectors * kLanes) {
    combine_rows<kQueries, kVectors>(weights, page.value(0) + column, stride, begin, end, outputs,
                                     column, ahead);
  }
  for (; column < stride; column += kLanes) {
    combine_rows<kQueries, 1>(weights, page.value(0) + column, stride, begin, end, outputs, column,
                              ahead);
  }
}

void attend(HeadPage page, std::span<const PageQuery> queries) {
  static constexpr std::array kByCount = {attend_together<1>, attend_together<2>,
                                          attend_together<3>, attend_together<4>,
                                          attend_together<5>, attend_together<kQueriesAtOnce>};
  while (!queries.empty()) {
    // Two groups of four beat one of six and one of two.
    const std::size_t count = divide_up(queries.size(), divide_up(queries.size(), kQueriesAtOnce));
    kByCount[count - 1](page, queries.data());
    queries = queries.subspan(count);
  }
}

void merge(PartialAttention& total, const PartialAttention& next, std::size_t head_size) {
  const bool rises = next.largest > total.largest;
  const F32 shrink = exp_of_negative(hn::Set(kF32, -std::abs(next.largest - total.largest)));
  const PartialAttention& larger = rises ? next : total;
  const PartialAttention& smaller = rises ? total : next;
  for (std::size_t column = 0; column < head_size; column += kLanes) {
    const F32 sum = hn::MulAdd(hn::LoadU(kF32, smaller.values + column), shrink,
                               hn::LoadU(kF32, larger.values + column));
    hn::StoreU(sum, kF32, total.values + column);
  }
  total.weight = smaller.weight * hn::GetLane(shrink) + larger.weight;
  total.largest = larger.largest;
}

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  kernels.attention = {append, attend, merge};
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
