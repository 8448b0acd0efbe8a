#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace cairn {

// How a model did at one position. All but `loss` compare it with a base.
struct TokenScore {
  double loss = 0;  // Minus the log-probability of the true token.
  double base_loss = 0;
  double divergence = 0;
  bool same_top = false;
};

// A figure and its standard error.
struct Estimate {
  double value = 0;
  double error = 0;
};

class RunningMean {
 public:
  void add(double value);
  Estimate estimate() const;

 private:
  double count_ = 0;
  double mean_ = 0;
  double squared_deviations_ = 0;
};

// Gathers scores. Its reports have llama-perplexity's labels and columns, which scripts read.
class Statistics {
 public:
  void add(const TokenScore& score);

  Estimate perplexity() const;
  Estimate divergence() const { return divergence_.estimate(); }
  // At `fraction` of the way from the lowest to the highest, interpolated.
  double divergence_quantile(double fraction) const;

  static std::string comparison_heading();
  // The figures so far, under that heading.
  std::string comparison_row(std::size_t chunk) const;
  std::string comparison_summary() const;

 private:
  Estimate rms_change() const;
  std::string perplexity_summary() const;

  RunningMean loss_;
  RunningMean base_loss_;
  RunningMean extra_loss_;
  RunningMean divergence_;
  RunningMean change_;  // In the true token's probability, in percent, as is same_top_.
  RunningMean squared_change_;
  RunningMean same_top_;
  std::vector<double> divergences_;
  std::vector<double> changes_;
};

}  // namespace cairn
