#include "quality/calibration_metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "quality/quantile.h"

namespace cairn {
namespace {

constexpr std::size_t kBins = 10;
constexpr std::size_t kResamples = 1000;

struct Sums {
  double rows = 0;
  double correct = 0;
  double guessed = 0;
  double confidence = 0;
  double nll = 0;
  double brier = 0;

  void add(const Outcome& outcome, double times) {
    rows += times;
    correct += outcome.correct ? times : 0;
    guessed += times / static_cast<double>(outcome.options);
    confidence += times * outcome.confidence;
    nll += times * outcome.nll;
    brier += times * outcome.brier;
  }
};

struct Values {
  double accuracy = 0;
  double balanced_accuracy = 0;
  double chance = 0;
  double nll = 0;
  double brier = 0;
  double ece = 0;
};

std::size_t bin_of(const Outcome& outcome) {
  return std::min(kBins - 1, static_cast<std::size_t>(outcome.confidence * kBins));
}

// The mean over families of the mean over their classes. What a resample lacks does not count.
double balance(const std::vector<std::vector<Sums>>& families, double Sums::* hits) {
  double sum = 0;
  double families_present = 0;
  for (const std::vector<Sums>& classes : families) {
    double recalls = 0;
    double classes_present = 0;
    for (const Sums& sums : classes) {
      if (sums.rows > 0) {
        recalls += sums.*hits / sums.rows;
        ++classes_present;
      }
    }
    if (classes_present > 0) {
      sum += recalls / classes_present;
      ++families_present;
    }
  }
  return sum / families_present;
}

// Outcomes with their names turned into indices, so that a resample needs no look-ups.
class Sample {
 public:
  explicit Sample(std::span<const Outcome> outcomes) {
    std::map<std::string, std::vector<const Outcome*>> groups;
    for (const Outcome& outcome : outcomes) {
      groups[outcome.kind.group].push_back(&outcome);
    }
    std::map<std::string, std::size_t> families;
    std::vector<std::map<std::string, std::size_t>> answers;
    for (const auto& [name, members] : groups) {
      for (const Outcome* outcome : members) {
        const std::size_t family = index_of(families, outcome->kind.family);
        answers.resize(families.size());
        rows_.push_back(
            {outcome, groups_, family, index_of(answers[family], outcome->kind.answer)});
      }
      ++groups_;
    }
    for (const auto& classes : answers) {
      empty_families_.emplace_back(classes.size());
    }
  }

  std::size_t groups() const { return groups_; }

  // With each group counted `times[group]` times.
  Values measure(const std::vector<double>& times) const {
    Sums all;
    std::array<Sums, kBins> bins;
    std::vector<std::vector<Sums>> families = empty_families_;
    for (const Row& row : rows_) {
      all.add(*row.outcome, times[row.group]);
      bins[bin_of(*row.outcome)].add(*row.outcome, times[row.group]);
      families[row.family][row.answer].add(*row.outcome, times[row.group]);
    }
    double gaps = 0;
    for (const Sums& bin : bins) {
      gaps += std::abs(bin.correct - bin.confidence);
    }
    return {.accuracy = all.correct / all.rows,
            .balanced_accuracy = balance(families, &Sums::correct),
            .chance = balance(families, &Sums::guessed),
            .nll = all.nll / all.rows,
            .brier = all.brier / all.rows,
            .ece = gaps / all.rows};
  }

 private:
  struct Row {
    const Outcome* outcome;
    std::size_t group;
    std::size_t family;
    std::size_t answer;
  };

  static std::size_t index_of(std::map<std::string, std::size_t>& known, const std::string& name) {
    return known.try_emplace(name, known.size()).first->second;
  }

  std::vector<Row> rows_;
  std::size_t groups_ = 0;
  std::vector<std::vector<Sums>> empty_families_;
};

Figures bootstrap(std::span<const Outcome> outcomes, std::uint64_t seed) {
  const Sample sample(outcomes);
  const Values whole = sample.measure(std::vector<double>(sample.groups(), 1));
  std::mt19937_64 random(seed);
  std::vector<Values> resamples(kResamples);
  for (Values& resample : resamples) {
    std::vector<double> times(sample.groups());
    for (std::size_t draw = 0; draw < times.size(); ++draw) {
      // The standard distributions differ between libraries, and 64 bits leave no bias to speak of.
      ++times[random() % times.size()];
    }
    resample = sample.measure(times);
  }
  const auto figure = [&](double Values::* member) {
    std::vector<double> values(resamples.size());
    std::ranges::transform(resamples, values.begin(), member);
    std::ranges::sort(values);
    return Figure{whole.*member, quantile(values, 0.025), quantile(values, 0.975)};
  };
  return {.rows = outcomes.size(),
          .groups = sample.groups(),
          .accuracy = figure(&Values::accuracy),
          .balanced_accuracy = figure(&Values::balanced_accuracy),
          .chance = whole.chance,
          .nll = figure(&Values::nll),
          .brier = figure(&Values::brier),
          .ece = figure(&Values::ece)};
}

std::vector<ReliabilityBin> fill_bins(std::span<const Outcome> outcomes) {
  std::array<Sums, kBins> sums;
  for (const Outcome& outcome : outcomes) {
    sums[bin_of(outcome)].add(outcome, 1);
  }
  std::vector<ReliabilityBin> bins;
  for (std::size_t bin = 0; bin < kBins; ++bin) {
    if (sums[bin].rows > 0) {
      bins.push_back({.lower = static_cast<double>(bin) / kBins,
                      .upper = static_cast<double>(bin + 1) / kBins,
                      .rows = static_cast<std::size_t>(sums[bin].rows),
                      .confidence = sums[bin].confidence / sums[bin].rows,
                      .accuracy = sums[bin].correct / sums[bin].rows});
    }
  }
  return bins;
}

}  // namespace

Assessment assess(std::span<const Outcome> outcomes, std::uint64_t seed) {
  Assessment assessment{bootstrap(outcomes, seed), {}, fill_bins(outcomes)};
  std::map<std::string, std::vector<Outcome>> families;
  for (const Outcome& outcome : outcomes) {
    families[outcome.kind.family].push_back(outcome);
  }
  if (families.size() > 1 || !families.contains("")) {
    for (const auto& [name, members] : families) {
      assessment.families[name] = bootstrap(members, seed);
    }
  }
  return assessment;
}

}  // namespace cairn
