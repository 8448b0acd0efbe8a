#include "draft/cost_curve.h"

#include <cmath>
#include <utility>

namespace cairn {
namespace {

constexpr double kLargestRise = 1.5;
constexpr double kOptimism = 0.85;

}  // namespace

void TypicalTime::add(double time, const ProfitOptions& options) {
  if (samples_ < options.least_samples) {
    value_ = samples_ == 0 ? time : std::min(value_, time);
  } else {
    value_ = std::lerp(value_, std::min(time, kLargestRise * value_), options.smoothing);
  }
  ++samples_;
}

bool CostCurve::is_measured() const {
  return std::ranges::any_of(
      totals_, [&](const TypicalTime& total) { return total.samples() >= options_.least_samples; });
}

double CostCurve::at(std::size_t drafts) const {
  const auto wanted = static_cast<double>(drafts);
  double below = 0;
  double below_cost = 0;
  for (std::size_t rung = 1; rung < kRungs.size(); ++rung) {
    if (totals_[rung].samples() < options_.least_samples) {
      continue;
    }
    const auto depth = static_cast<double>(kRungs[rung]);
    const double cost = std::max(0.0, totals_[rung].value() - 1);
    if (depth >= wanted) {
      return std::lerp(below_cost, cost, (wanted - below) / (depth - below));
    }
    below = depth;
    below_cost = cost;
  }
  const double slope = below == 0 ? slope_ : kOptimism * below_cost / below;
  return below_cost + (wanted - below) * slope;
}

void CostCurve::add(std::size_t drafts, double cost) {
  const std::size_t rung = rung_of(drafts);
  totals_[rung].add(1 + cost + at(kRungs[rung]) - at(drafts), options_);
  is_fresh_[rung] = true;
}

void CostCurve::forget_stale() {
  for (std::size_t rung = 1; rung < kRungs.size(); ++rung) {
    if (!std::exchange(is_fresh_[rung], false)) {
      totals_[rung] = {};
    }
  }
}

}  // namespace cairn
