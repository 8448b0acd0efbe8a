#pragma once

#include <array>
#include <cstddef>

#include "draft/ladder.h"

namespace cairn {

// A running mean of times. Other programs only ever add to a time, so it starts from the least of
// its first samples, and a slow one moves it little.
class TypicalTime {
 public:
  void add(double time, const ProfitOptions& options);

  double value() const { return value_; }
  std::size_t samples() const { return samples_; }

 private:
  double value_ = 0;
  std::size_t samples_ = 0;
};

// What drafts add to a plain step, as a share of its time, by their number. It interpolates
// between the numbers that it has measured, and errs low beyond them, so that they get tried.
class CostCurve {
 public:
  // `slope` is the cost of one draft before any is measured.
  CostCurve(double slope, const ProfitOptions& options) : slope_(slope), options_(options) {}

  bool is_measured() const;
  double at(std::size_t drafts) const;
  void add(std::size_t drafts, double cost);
  // Forgets the costs that were not measured since the last call, in case they have fallen.
  void forget_stale();

 private:
  double slope_;
  ProfitOptions options_;
  std::array<TypicalTime, kRungs.size()> totals_;  // With the plain step's 1.
  std::array<bool, kRungs.size()> is_fresh_ = {};
};

}  // namespace cairn
