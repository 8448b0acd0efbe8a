#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace cairn {

struct RowKind {
  std::string answer = {};  // The right option's id: the row's class within its family.
  std::string family = {};  // Empty when the row names none.
  std::string group = {};   // Rows of one group are not independent, and are never parted.
};

// How one row was answered, at some temperature.
struct Outcome {
  RowKind kind = {};
  std::size_t options = 0;
  bool correct = false;
  double confidence = 0;  // The top option's probability.
  double nll = 0;
  double brier = 0;  // Summed over the options, so from 0 to 2.
};

// A value, and the 95% interval from resampling groups.
struct Figure {
  double value = 0;
  double low = 0;
  double high = 0;
};

struct Figures {
  std::size_t rows = 0;
  std::size_t groups = 0;
  Figure accuracy;
  Figure balanced_accuracy;  // The mean over families of the mean recall of their classes.
  double chance = 0;         // The balanced accuracy that uniform guesses would have.
  Figure nll;
  Figure brier;
  Figure ece;
};

// The rows whose confidence is in one of ten equal ranges. The last includes 1.
struct ReliabilityBin {
  double lower = 0;
  double upper = 0;
  std::size_t rows = 0;
  double confidence = 0;
  double accuracy = 0;
};

struct Assessment {
  Figures overall;
  std::map<std::string, Figures> families;  // Empty when no row names one.
  std::vector<ReliabilityBin> bins;         // Those that hold rows.
};

// `outcomes` is not empty. One seed resamples the same groups whatever the rows' order.
Assessment assess(std::span<const Outcome> outcomes, std::uint64_t seed);

}  // namespace cairn
