#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "quality/calibration_metrics.h"

namespace cairn {

// A model's raw logits for a row whose answer is known.
struct LabelledDecision {
  std::vector<double> logits;
  std::size_t label = 0;  // An index into `logits`.
  RowKind kind = {};
};

// The temperature of least mean NLL. It is exactly kLowestTemperature or kHighestTemperature when
// the best lies beyond them, and 1 when it makes no difference.
double fit_temperature(std::span<const LabelledDecision> rows);

Outcome score_decision(const LabelledDecision& row, double temperature);

struct Folds {
  std::map<std::string, std::size_t> of_group;
  std::vector<double> temperatures;  // Each is fitted on the rows of the other folds.
};

// Deals the groups, of which there must be two or more, into five folds or one each. The order of
// the rows does not matter.
Folds fit_folds(std::span<const LabelledDecision> rows, std::uint64_t seed);

// What a temperature does to labelled rows.
struct CalibrationStudy {
  double temperature = 1;
  std::uint64_t seed = 0;
  Folds folds;  // Empty when the temperature was given.
  Assessment before;
  Assessment after;  // No row is scored with a temperature that was fitted on it.
};

CalibrationStudy study_fitted_temperature(std::span<const LabelledDecision> rows,
                                          std::uint64_t seed);
CalibrationStudy study_given_temperature(std::span<const LabelledDecision> rows, double temperature,
                                         std::uint64_t seed);

}  // namespace cairn
