#include "cli/tune_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/cache_summary.h"
#include "cli/table.h"
#include "quality/ladder_chart.h"

namespace cairn {
namespace {

double percent_of_f16(const SearchResult& result, std::size_t index) {
  return 100 * static_cast<double>(result.trials[index].page_bytes) /
         static_cast<double>(std::max<std::size_t>(result.trials.front().page_bytes, 1));
}

std::string label(const SearchResult& result, std::size_t index) {
  const Trial& trial = result.trials[index];
  const bool one_width = trial.kind == TrialKind::kUniform || trial.kind == TrialKind::kExact;
  return one_width ? name_types({.layers = trial.layers}) : fmt::format("mixed, run {}", index);
}

// Indices of trials, the smallest first.
std::vector<std::size_t> shown_trials(const SearchResult& result) {
  std::vector<std::size_t> shown;
  for (std::size_t index = 0; index < result.trials.size(); ++index) {
    if (result.trials[index].kind != TrialKind::kProbe || index == result.best) {
      shown.push_back(index);
    }
  }
  std::ranges::stable_sort(shown, {}, [&](std::size_t at) { return result.trials[at].page_bytes; });
  return shown;
}

std::string list_bits(const std::vector<LayerTypes>& layers, CacheType LayerTypes::* side) {
  std::string text;
  for (const LayerTypes& layer : layers) {
    text += fmt::format(" {:2}", describe(layer.*side).bits);
  }
  return text;
}

}  // namespace

std::string format_ladder(const SearchResult& result, const std::vector<TrialSpread>& spreads) {
  std::vector<std::vector<std::string>> rows = {
      {"cache", "bytes a token", "of f16", "mean KLD", "99.9% KLD"}};
  for (const std::size_t index : shown_trials(result)) {
    const Trial& trial = result.trials[index];
    rows.push_back({label(result, index) + (index == result.best ? " (saved)" : ""),
                    std::to_string(divide_up(trial.page_bytes, kPageTokens)),
                    fmt::format("{:.1f}%", percent_of_f16(result, index)),
                    fmt::format("{:.6f} ± {:.6f}", trial.divergence, spreads[index].error),
                    fmt::format("{:.6f}", spreads[index].worst_thousandth)});
  }
  return format_table(rows);
}

std::string chart_ladder(const SearchResult& result, const std::string& title, double limit) {
  std::vector<LadderPoint> points;
  for (const std::size_t index : shown_trials(result)) {
    const Trial& trial = result.trials[index];
    if (trial.kind != TrialKind::kExact) {
      points.push_back({label(result, index), percent_of_f16(result, index), trial.divergence,
                        trial.kind == TrialKind::kUniform, index == result.best});
    }
  }
  return draw_ladder(title, points, limit);
}

std::string describe_choice(const SearchResult& result, double limit) {
  const Trial& best = result.trials[result.best];
  if (best.kind == TrialKind::kExact) {
    return fmt::format(
        "No compressed cache that was measured is within {:g}, so the plan is f16.\n"
        "A higher --max-kld, more --max-runs or a longer --kv-tail-tokens may find one.\n",
        limit);
  }
  std::string text =
      fmt::format("The smallest measured within {:g} takes {:.1f}% of f16's bytes: {}.\n", limit,
                  percent_of_f16(result, result.best), label(result, result.best));
  if (best.kind != TrialKind::kUniform) {
    text += fmt::format("Key bits by layer:  {}\nValue bits by layer:{}\n",
                        list_bits(best.layers, &LayerTypes::keys),
                        list_bits(best.layers, &LayerTypes::values));
  }
  return text;
}

}  // namespace cairn
