#include "quality/cache_search.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "quality/widths.h"

namespace cairn {
namespace {

constexpr std::size_t kFirstRung = 2;  // 4 bits.
// At 3 bits a few layers stand out from the noise, and errors still roughly add up.
constexpr std::size_t kProbeRung = 1;
constexpr std::size_t kWidestRung = kExactRung - 1;
// The base file's rounding. Smaller means, even negative ones, say only that nothing changed.
constexpr double kResolution = 1e-7;

// Neighbouring slots that are taken to matter equally.
struct Group {
  std::size_t begin = 0;
  std::size_t end = 0;
  double divergence = 0;  // Above the noise floor, when they alone are on kProbeRung.

  std::size_t size() const { return end - begin; }
  double per_slot() const { return divergence / static_cast<double>(size()); }
  Rungs placed(Rungs rungs, std::size_t rung) const {
    std::ranges::fill(std::span(rungs).subspan(begin, size()), rung);
    return rungs;
  }
};

class Search {
 public:
  Search(const StateShape& shape, double limit, std::size_t most_runs, const MeasureTrial& measure,
         const PlanScope& scope)
      : slots_(shape, scope), limit_(limit), most_runs_(most_runs), measure_(&measure) {
    const Rungs exact = slots_.uniform(kExactRung);
    result_.trials.push_back({TrialKind::kExact, slots_.types(exact), slots_.bytes(exact)});
  }

  SearchResult run() {
    if (slots_.size() == 0 || most_runs_ == 0) {
      return result_;
    }
    climb_uniform_ladder();
    const bool uniform_failed = result_.best == 0;
    const std::size_t kept_runs =
        std::max<std::size_t>(2, most_runs_ / 5) + (uniform_failed ? 2 : 0);
    // Probing starts with up to three runs: the whole model, the noise floor and the keys.
    if (best_bytes() > slots_.bytes(slots_.uniform(0)) && runs_left() >= kept_runs + 3) {
      probe_groups(kept_runs);
      const Rungs start = uniform_failed ? exempt_stubborn_groups() : slots_.uniform(0);
      narrow_down(slots_.widen_greedily(start, sensitivity()), TrialKind::kMixed);
    }
    return result_;
  }

 private:
  std::size_t runs_left() const { return most_runs_ - measured_.size(); }
  std::size_t best_bytes() const { return result_.trials[result_.best].page_bytes; }

  double measure(const Rungs& rungs, TrialKind kind) {
    if (!measured_.contains(rungs)) {
      Trial trial{kind, slots_.types(rungs), slots_.bytes(rungs)};
      trial.divergence = (*measure_)(trial);
      if (trial.divergence <= limit_ && trial.page_bytes < best_bytes()) {
        result_.best = result_.trials.size();
      }
      measured_[rungs] = trial.divergence;
      result_.trials.push_back(std::move(trial));
    }
    return measured_[rungs];
  }

  std::vector<double> sensitivity() const {
    std::vector<double> values(slots_.size());
    for (const Group& group : groups_) {
      std::ranges::fill(std::span(values).subspan(group.begin, group.size()),
                        group.per_slot() / relative_error(kProbeRung));
    }
    return values;
  }

  double predict(const Rungs& rungs) const {
    const std::vector<double> values = sensitivity();
    double total = noise_floor_;
    for (std::size_t slot = 0; slot < rungs.size(); ++slot) {
      total += values[slot] * relative_error(rungs[slot]);
    }
    return total;
  }

  // Finds the first of ever larger settings that passes. Each run corrects the scale of the
  // predictions, and so picks the next setting between the last failure and the best so far.
  void narrow_down(const std::vector<Rungs>& chain, TrialKind kind) {
    constexpr double kCloseEnough = 0.94;
    double scale = 1;
    double aim = (1 + kCloseEnough) / 2 * limit_;
    for (auto open = chain.begin(); runs_left() > 0;) {
      const auto end = std::partition_point(open, chain.end(), [&](const Rungs& rungs) {
        return slots_.bytes(rungs) < best_bytes();
      });
      if (open == end) {
        return;
      }
      const auto next = std::partition_point(
          open, end - 1, [&](const Rungs& rungs) { return scale * predict(rungs) > aim; });
      const double divergence = measure(*next, kind);
      scale = std::max(divergence, kResolution) / predict(*next);
      if (divergence > limit_) {
        open = next + 1;
        // Where error falls more slowly than predicted, a fixed aim would only creep to the limit.
        aim *= kCloseEnough;
      } else if (divergence > kCloseEnough * limit_ && kind == TrialKind::kMixed) {
        return;
      }
    }
  }

  void climb_uniform_ladder() {
    const double first = measure(slots_.uniform(kFirstRung), TrialKind::kUniform);
    const double ratio = relative_error(kProbeRung) / relative_error(kFirstRung);
    groups_ = {{0, slots_.size(), std::max(first, kResolution) * ratio}};
    std::vector<Rungs> ladder;
    for (std::size_t rung = first > limit_ ? kFirstRung + 1 : 0; rung < kExactRung; ++rung) {
      ladder.push_back(slots_.uniform(rung));
    }
    narrow_down(ladder, TrialKind::kUniform);
  }

  double above_floor(double divergence) const {
    return std::max({divergence - noise_floor_, divergence / 4, kResolution});
  }

  double probe(const Group& group) {
    return above_floor(
        measure(group.placed(slots_.uniform(kExactRung), kProbeRung), TrialKind::kProbe));
  }

  // Halves the group that costs the most, again and again. The first cut parts keys from values.
  void probe_groups(std::size_t kept_runs) {
    const double whole = measure(slots_.uniform(kProbeRung), TrialKind::kUniform);
    // With quantised weights any change to the cache, however small, moves the rounding of later
    // activations. The first layer's values at 8 bits show that and little else.
    const Group first_values = {slots_.size() / 2, slots_.size() / 2 + 1};
    const double floor =
        measure(first_values.placed(slots_.uniform(kExactRung), kWidestRung), TrialKind::kProbe);
    noise_floor_ = floor < limit_ ? std::max(floor, 0.0) : 0;
    groups_.front().divergence = above_floor(whole);

    while (runs_left() > kept_runs && groups_.size() < slots_.size()) {
      Group& parent = *std::ranges::max_element(
          groups_, {}, [](const Group& group) { return group.size() > 1 ? group.divergence : 0; });
      Group first = {parent.begin, parent.begin + parent.size() / 2};
      Group second = {first.end, parent.end};
      first.divergence = probe(first);
      second.divergence = parent.divergence - first.divergence;
      // A small difference of large figures is mostly noise.
      if (second.divergence < parent.divergence / 4) {
        second.divergence = runs_left() > kept_runs ? probe(second) : parent.divergence / 4;
      }
      parent = first;
      groups_.push_back(second);
    }
  }

  // When even 8 bits fail, some layer may break the rule of a quarter a bit. Returns the smallest
  // setting that keeps in F16 the most sensitive groups, as far as doing so clearly helps.
  Rungs exempt_stubborn_groups() {
    constexpr double kClearFall = 0.8;
    Rungs smallest = slots_.uniform(0);
    Rungs widest = slots_.uniform(kWidestRung);
    double divergence = measure(widest, TrialKind::kUniform);
    std::ranges::sort(groups_, std::greater(), &Group::per_slot);
    for (const Group& group : std::span(groups_).first(groups_.size() - 1)) {
      if (divergence <= limit_ || runs_left() == 0) {
        break;
      }
      widest = group.placed(widest, kExactRung);
      const double before = std::exchange(divergence, measure(widest, TrialKind::kMixed));
      if (divergence > kClearFall * before) {
        break;
      }
      smallest = group.placed(smallest, kExactRung);
    }
    return smallest;
  }

  WidthSlots slots_;
  double limit_;
  std::size_t most_runs_;
  const MeasureTrial* measure_;
  std::map<Rungs, double> measured_;
  std::vector<Group> groups_;
  double noise_floor_ = 0;
  SearchResult result_;
};

}  // namespace

SearchResult search_cache(const StateShape& shape, double limit, std::size_t most_runs,
                          const MeasureTrial& measure, const PlanScope& scope) {
  return Search(shape, limit, most_runs, measure, scope).run();
}

}  // namespace cairn
