#include "quality/calibration.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <random>
#include <utility>

#include "base/error.h"
#include "quality/calibration_file.h"
#include "quality/scaled_probabilities.h"

namespace cairn {
namespace {

constexpr std::size_t kFolds = 5;
constexpr int kHalvings = 40;  // Of the range of log T, which leaves 6e-12 of it.

// The derivative of the summed NLL by 1 / T. NLL is convex in 1 / T, so this falls as T rises.
double nll_slope(std::span<const LabelledDecision> rows, double temperature) {
  double slope = 0;
  for (const LabelledDecision& row : rows) {
    const std::vector<double> probabilities = scaled_probabilities(row.logits, temperature);
    for (std::size_t option = 0; option < probabilities.size(); ++option) {
      slope += probabilities[option] * (row.logits[option] - row.logits[row.label]);
    }
  }
  return slope;
}

Assessment assess_at(std::span<const LabelledDecision> rows, std::uint64_t seed,
                     const auto& temperature_of) {
  std::vector<Outcome> outcomes;
  outcomes.reserve(rows.size());
  for (const LabelledDecision& row : rows) {
    outcomes.push_back(score_decision(row, temperature_of(row)));
  }
  return assess(outcomes, seed);
}

}  // namespace

double fit_temperature(std::span<const LabelledDecision> rows) {
  double low = kLowestTemperature;
  double high = kHighestTemperature;
  const bool rises_from_low = nll_slope(rows, low) <= 0;
  const bool falls_to_high = nll_slope(rows, high) >= 0;
  if (rises_from_low && falls_to_high) {
    return 1;
  }
  if (rises_from_low || falls_to_high) {
    return rises_from_low ? low : high;
  }
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = std::sqrt(low * high);
    (nll_slope(rows, middle) > 0 ? low : high) = middle;
  }
  return std::sqrt(low * high);
}

Outcome score_decision(const LabelledDecision& row, double temperature) {
  const std::vector<double> probabilities = scaled_probabilities(row.logits, temperature);
  const auto top = static_cast<std::size_t>(
      std::distance(row.logits.begin(), std::ranges::max_element(row.logits)));
  // Through the top option, since the label's own probability can round to 0.
  const double nll =
      (row.logits[top] - row.logits[row.label]) / temperature - std::log(probabilities[top]);
  double brier = 0;
  for (std::size_t option = 0; option < probabilities.size(); ++option) {
    const double miss = probabilities[option] - (option == row.label ? 1 : 0);
    brier += miss * miss;
  }
  return {.kind = row.kind,
          .options = row.logits.size(),
          .correct = top == row.label,
          .confidence = probabilities[top],
          .nll = nll,
          .brier = brier};
}

Folds fit_folds(std::span<const LabelledDecision> rows, std::uint64_t seed) {
  Folds folds;
  for (const LabelledDecision& row : rows) {
    folds.of_group[row.kind.group] = 0;
  }
  const std::size_t count = std::min(kFolds, folds.of_group.size());
  ensure(count >= 2, "folds need two groups");

  // std::shuffle's order differs between standard libraries.
  std::mt19937_64 random(seed);
  std::multimap<std::uint64_t, std::size_t*> shuffled;
  for (auto& [group, fold] : folds.of_group) {
    shuffled.emplace(random(), &fold);
  }
  std::size_t dealt = 0;
  for (const auto& [draw, fold] : shuffled) {
    *fold = dealt++ % count;
  }

  for (std::size_t fold = 0; fold < count; ++fold) {
    std::vector<LabelledDecision> others;
    std::ranges::copy_if(rows, std::back_inserter(others), [&](const LabelledDecision& row) {
      return folds.of_group.at(row.kind.group) != fold;
    });
    folds.temperatures.push_back(fit_temperature(others));
  }
  return folds;
}

CalibrationStudy study_fitted_temperature(std::span<const LabelledDecision> rows,
                                          std::uint64_t seed) {
  Folds folds = fit_folds(rows, seed);
  Assessment after = assess_at(rows, seed, [&](const LabelledDecision& row) {
    return folds.temperatures[folds.of_group.at(row.kind.group)];
  });
  return {.temperature = fit_temperature(rows),
          .seed = seed,
          .folds = std::move(folds),
          .before = assess_at(rows, seed, [](const LabelledDecision&) { return 1.0; }),
          .after = std::move(after)};
}

CalibrationStudy study_given_temperature(std::span<const LabelledDecision> rows, double temperature,
                                         std::uint64_t seed) {
  return {.temperature = temperature,
          .seed = seed,
          .folds = {},
          .before = assess_at(rows, seed, [](const LabelledDecision&) { return 1.0; }),
          .after = assess_at(rows, seed, [&](const LabelledDecision&) { return temperature; })};
}

}  // namespace cairn
