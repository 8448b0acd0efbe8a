#include <algorithm>

#include <cmath>

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/attention_kernels.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {

void write_floats(const float* row, const Tile& tile, std::size_t token);
void seal(const Tile& exact, const Tile& record, std::size_t part, std::byte* scratch);
// Both fetch what lies `ahead` bytes past each line that they read.
void multiply_float_tile(const Tile& tile, std::span<const TileProduct> products,
                         std::ptrdiff_t ahead);
void multiply_code_tile(const Tile& tile, std::span<const TileProduct> products,
                        std::ptrdiff_t ahead);

namespace {

// Turns the scores of the tokens that `query` sees into weights, and the page's others into 0.
void weigh_scores(const PageQuery& query, float* scores) {
  const std::size_t first = query.begin / kLanes * kLanes;
  const std::size_t last = round_up(query.end, kLanes);
  std::fill(scores + first, scores + query.begin, -INFINITY);
  std::fill(scores + query.end, scores + last, -INFINITY);
  if (query.skipped.any()) {
    for (std::size_t token = query.begin; token < query.end; ++token) {
      scores[token] = query.skipped[token] ? -INFINITY : scores[token];
    }
  }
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

void multiply(const Tile& tile, std::span<const TileProduct> products, std::ptrdiff_t ahead) {
  (tile.is_float() ? multiply_float_tile : multiply_code_tile)(tile, products, ahead);
}

void attend(const HeadPage& page, std::span<const PageQuery> queries, const std::byte* next) {
  alignas(64) float scores[kMostTileProducts][kPageTokens];
  TileProduct products[kMostTileProducts];
  while (!queries.empty()) {
    const auto some = queries.first(even_share(queries.size(), kMostTileProducts));
    queries = queries.subspan(some.size());
    const std::ptrdiff_t ahead = queries.empty() ? next - page.keys.data : 0;
    for (std::size_t index = 0; index < some.size(); ++index) {
      products[index] = {some[index].query, scores[index], some[index].begin, some[index].end};
    }
    multiply(page.keys, {products, some.size()}, ahead);
    for (std::size_t index = 0; index < some.size(); ++index) {
      weigh_scores(some[index], scores[index]);
      products[index].factors = scores[index];
      products[index].output = some[index].result->values;
    }
    multiply(page.values, {products, some.size()}, ahead);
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
  kernels.attention = {write_floats, seal, attend, merge, multiply_float_tile};
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
