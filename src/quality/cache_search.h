#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "kv/cache_layout.h"
#include "quality/widths.h"

namespace cairn {

enum class TrialKind {
  kExact,    // The F16 cache. It is the base, so its divergence is 0 without a run.
  kUniform,  // One width everywhere.
  kProbe,    // A few layers compressed, to learn how much they matter.
  kMixed,    // A candidate with a width for each layer and side.
};

struct Trial {
  TrialKind kind = TrialKind::kExact;
  std::vector<LayerTypes> layers;
  std::size_t page_bytes = 0;  // As WidthSlots::bytes counts them.
  double divergence = 0;
};

struct SearchResult {
  std::vector<Trial> trials;  // The F16 cache, then each run in order.
  std::size_t best = 0;       // The smallest of them within the limit.
};

// Runs the model with a trial's layers, and returns the mean divergence from the F16 cache.
using MeasureTrial = std::function<double(const Trial& trial)>;

// Looks for the smallest cache within `limit`, which is above 0, in at most `most_runs` calls of
// `measure`. docs/measuring.md describes the method.
SearchResult search_cache(const StateShape& shape, double limit, std::size_t most_runs,
                          const MeasureTrial& measure, const PlanScope& scope = {});

}  // namespace cairn
