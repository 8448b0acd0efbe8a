#include "quality/statistics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "quality/quantile.h"

namespace cairn {
namespace {

struct Quantile {
  std::string_view label;
  double fraction;
};

constexpr auto kQuantiles = std::to_array<Quantile>({
    {"Maximum", 1},
    {"99.9%", 0.999},
    {"99.0%", 0.99},
    {"95.0%", 0.95},
    {"90.0%", 0.9},
    {"75.0%", 0.75},
    {"Median", 0.5},
    {"25.0%", 0.25},
    {"10.0%", 0.1},
    {" 5.0%", 0.05},
    {" 1.0%", 0.01},
    {" 0.1%", 0.001},
    {"Minimum", 0},
});

std::vector<double> sorted(std::vector<double> values) {
  std::ranges::sort(values);
  return values;
}

Estimate exponential(Estimate logarithm) {
  const double value = std::exp(logarithm.value);
  return {value, value * logarithm.error};
}

std::string with_error(Estimate estimate, int width, int decimals) {
  return fmt::format("{0:{2}.{3}f} ± {1:{2}.{3}f}", estimate.value, estimate.error, width,
                     decimals);
}

std::string percent_line(std::string_view label, Estimate estimate) {
  return fmt::format("{}: {:6.3f} ± {:5.3f} %\n", label, estimate.value, estimate.error);
}

double square(double value) {
  return value * value;
}

}  // namespace

void RunningMean::add(double value) {
  const double deviation = value - mean_;
  count_ += 1;
  mean_ += deviation / count_;
  squared_deviations_ += deviation * (value - mean_);
}

Estimate RunningMean::estimate() const {
  return {mean_, count_ > 1 ? std::sqrt(squared_deviations_ / count_ / (count_ - 1)) : 0};
}

void Statistics::add(const TokenScore& score) {
  const double change = 100 * (std::exp(-score.loss) - std::exp(-score.base_loss));
  loss_.add(score.loss);
  base_loss_.add(score.base_loss);
  extra_loss_.add(score.loss - score.base_loss);
  divergence_.add(score.divergence);
  change_.add(change);
  squared_change_.add(square(change));
  same_top_.add(score.same_top ? 100 : 0);
  divergences_.push_back(score.divergence);
  changes_.push_back(change);
}

Estimate Statistics::perplexity() const {
  return exponential(loss_.estimate());
}

double Statistics::divergence_quantile(double fraction) const {
  return quantile(sorted(divergences_), fraction);
}

Estimate Statistics::rms_change() const {
  const Estimate squared = squared_change_.estimate();
  const double root = std::sqrt(squared.value);
  return {root, root > 0 ? squared.error / (2 * root) : 0};
}

std::string Statistics::comparison_heading() {
  return fmt::format("{:18}{:18}{:30}{:27}{:18}{}\n", "chunk", "PPL", "ln(PPL(Q)/PPL(base))",
                     "KL Divergence", "Δp RMS", "Same top p");
}

std::string Statistics::comparison_row(std::size_t chunk) const {
  return fmt::format("{:4}    {}    {}    {}    {} %    {} %\n", chunk,
                     with_error(perplexity(), 9, 4), with_error(extra_loss_.estimate(), 10, 5),
                     with_error(divergence(), 10, 5), with_error(rms_change(), 6, 3),
                     with_error(same_top_.estimate(), 6, 3));
}

std::string Statistics::perplexity_summary() const {
  const Estimate extra = extra_loss_.estimate();
  const double own_error = loss_.estimate().error;
  const double base_error = base_loss_.estimate().error;
  const double covariance = (square(own_error) + square(base_error) - square(extra.error)) / 2;
  const double correlation = own_error * base_error > 0 ? covariance / (own_error * base_error) : 1;
  const Estimate own = perplexity();
  const Estimate base = exponential(base_loss_.estimate());
  const double gap_variance =
      square(own.error) + square(base.error) - 2 * correlation * own.error * base.error;
  const Estimate gap = {own.value - base.value, std::sqrt(std::max(gap_variance, 0.0))};

  const auto line = [](std::string_view label, Estimate estimate) {
    return fmt::format("Mean {:25}: {}\n", label, with_error(estimate, 10, 6));
  };
  return line("PPL(Q)", own) + line("PPL(base)", base) +
         fmt::format("Cor(ln(PPL(Q)), ln(PPL(base))): {:6.2f}%\n", 100 * correlation) +
         line("ln(PPL(Q)/PPL(base))", extra) + line("PPL(Q)/PPL(base)", exponential(extra)) +
         line("PPL(Q)-PPL(base)", gap);
}

std::string Statistics::comparison_summary() const {
  std::string text = "====== Perplexity statistics ======\n" + perplexity_summary();

  text += "\n====== KL divergence statistics ======\n";
  text += fmt::format("Mean    KLD: {}\n", with_error(divergence(), 10, 6));
  const std::vector<double> divergences = sorted(divergences_);
  for (const auto& [label, fraction] : kQuantiles) {
    if (fraction != 0.25 && fraction != 0.75) {
      text += fmt::format("{:7} KLD: {:10.6f}\n", label, quantile(divergences, fraction));
    }
  }

  text += "\n====== Token probability statistics ======\n";
  text += percent_line("Mean    Δp", change_.estimate());
  const std::vector<double> changes = sorted(changes_);
  for (const auto& [label, fraction] : kQuantiles) {
    text += fmt::format("{:7} Δp: {:6.3f}%\n", label, quantile(changes, fraction));
  }
  return text + percent_line("RMS Δp    ", rms_change()) +
         percent_line("Same top p", same_top_.estimate());
}

}  // namespace cairn
