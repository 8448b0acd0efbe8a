#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace cairn {

class Backend;
class Drafter;
class PagePool;

// The most drafted tokens in one step, for all requests together.
inline constexpr std::size_t kMostDraftTokens = 64;

// The --spec-dm-* flags; see ProfitController.
struct ProfitOptions {
  bool enabled = true;  // When off, every draft is as deep as its drafter allows.
  double least_profit = 0.05;
  double raise_margin = 0.05;
  double lower_margin = 0.05;
  double smoothing = 0.15;
  std::size_t least_samples = 3;
  std::size_t warmup = 0;                // 0: least_samples.
  std::size_t baseline_interval = 1024;  // 0: never.
};

// Gets the engine's back end and pool, which outlive the drafter.
using MakeDrafter = std::function<std::unique_ptr<Drafter>(Backend& target, PagePool& pool)>;

// How an engine speculates.
struct DraftOptions {
  std::vector<MakeDrafter> drafters;    // A sequence takes the first that proposes anything.
  std::size_t least_tokens = 0;         // A shorter draft is discarded.
  std::size_t rows = kMostDraftTokens;  // The most in one step.
  ProfitOptions profit;
  std::vector<std::string> names;  // The drafters', for reports.
  std::size_t bytes = 0;           // The most that they hold outside the engine's pool.

  std::size_t most_rows() const { return drafters.empty() ? 0 : rows; }
};

}  // namespace cairn
