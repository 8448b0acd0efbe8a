#pragma once

#include <cstddef>
#include <span>

#include "kv/cache_layout.h"

namespace cairn {

// Attention of one query over some keys, before the division that ends the softmax.
struct PartialAttention {
  float largest;  // Of the scores.
  float weight;   // Σ exp(score - largest)
  float* values;  // Σ exp(score - largest) * value, in HeadPage::value_stride floats.
};

// One query's visit to one page.
struct PageQuery {
  const float* query;  // Already scaled.
  // The page's tokens that it sees: at least one.
  std::size_t begin;
  std::size_t end;
  PartialAttention* result;
};

// A query's result is the merge, in order, of one partial result a page. Those do not depend on
// which other queries visit the page with it, nor on which thread does.
struct AttentionKernels {
  // Rounds a key and a value to F16 and stores them as `token` of the page.
  void (*append)(const float* key, const float* value, HeadPage page, std::size_t token);
  void (*attend)(HeadPage page, std::span<const PageQuery> queries);
  void (*merge)(PartialAttention& total, const PartialAttention& next, std::size_t head_size);
};

}  // namespace cairn
