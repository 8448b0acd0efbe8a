#pragma once

#include <string>
#include <vector>

#include "quality/cache_search.h"

namespace cairn {

// What a run showed besides its mean.
struct TrialSpread {
  double error = 0;
  double worst_thousandth = 0;  // The 99.9th percentile.
};

// `spreads` has an entry for each trial. Probes are left out unless one was chosen.
std::string format_ladder(const SearchResult& result, const std::vector<TrialSpread>& spreads);
std::string chart_ladder(const SearchResult& result, const std::string& title, double limit);

// A few lines on the chosen setting, or on why it is F16.
std::string describe_choice(const SearchResult& result, double limit);

}  // namespace cairn
