#include "draft/profit_controller.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace cairn {
namespace {

// Of the time, for probes, and as much again for measuring drafts that lose.
constexpr double kTrialShare = 0.0075;
// Within a class, sizes differ by less than this factor.
constexpr double kClassRatio = 1.2;
// A step's time hardly depends on a context that is short beside this.
constexpr std::size_t kShortContext = 2048;
constexpr double kFirstSlope = 0.08;
// In plain steps. A larger one is a stall of the machine.
constexpr double kLargestLoss = 4;
// A model may be slow, which a shallow draft shows as well as a deep one.
constexpr std::size_t kFirstModelDepth = 2;
constexpr std::size_t kStaleSteps = 128;

int class_of(std::size_t size) {
  return static_cast<int>(std::log(static_cast<double>(size)) / std::log(kClassRatio));
}

}  // namespace

void ProfitController::begin(std::size_t streams, std::size_t tokens) {
  ++steps_;
  if (options_.baseline_interval > 0 && drafting_steps_ >= options_.baseline_interval) {
    drafting_steps_ = 0;
    plain_times_.clear();
  }
  streams_ = streams;
  plain_time_ = &plain_times_[{class_of(streams), class_of(kShortContext + tokens)}];
  const Costs first = {CostCurve(kFirstSlope, options_), CostCurve(kFirstSlope, options_)};
  costs_ = &all_costs_.try_emplace(class_of(streams), first).first->second;
  // Measuring them again may lose time, so it waits for credit.
  if (++costs_->age >= kStaleSteps && draft_credit_ >= 0) {
    costs_->age = 0;
    costs_->verifying.forget_stale();
    costs_->proposing.forget_stale();
  }
}

bool ProfitController::knows_plain_time() const {
  return steps_ > options_.warmup && plain_time_->samples() >= options_.least_samples &&
         plain_time_->value() > 0;
}

ProfitController::Ranking ProfitController::rank(std::span<const Offer> offers, std::size_t rows,
                                                 std::size_t most_from_model) const {
  Ranking ranking;
  std::vector<std::size_t> depths(offers.size());
  const auto next_chance = [&](std::size_t index) {
    const Offer& offer = offers[index];
    const std::size_t most =
        std::min(offer.survival.size(), offer.needs_model ? most_from_model : rows);
    return depths[index] == most || most < least_depth_ ? 0 : offer.survival[depths[index]];
  };
  auto tokens = static_cast<double>(streams_);
  std::size_t model_depth = 0;
  std::size_t best = 0;
  const auto is_too_short = [&] { return depths[best] > 0 && depths[best] < least_depth_; };
  for (std::size_t row = 1; row <= rows; ++row) {
    if (!is_too_short()) {
      best = std::ranges::max(std::views::iota(std::size_t{0}, offers.size()), {}, next_chance);
    }
    if (next_chance(best) == 0) {
      break;
    }
    tokens += next_chance(best);
    ++depths[best];
    model_depth = std::max(model_depth, offers[best].needs_model ? depths[best] : 0);
    const double time = 1 + costs_->verifying.at(row) + costs_->proposing.at(model_depth);
    ranking.offers.push_back(best);
    ranking.scores.push_back(is_too_short() ? 0 : tokens / static_cast<double>(streams_) / time);
  }
  return ranking;
}

std::vector<std::size_t> ProfitController::choose(std::span<const Offer> offers, std::size_t rows) {
  std::vector<std::size_t> depths(offers.size());
  if (!knows_plain_time()) {
    return depths;
  }
  std::size_t deepest = 0;
  for (const Offer& offer : offers) {
    deepest = std::max(deepest, offer.needs_model ? offer.survival.size() : 0);
  }
  if (!costs_->proposing.is_measured()) {
    deepest = std::min(deepest, std::max(kFirstModelDepth, least_depth_));
  }
  // A model drafts for all requests at once, so the deepest of them sets its cost.
  Ranking best = rank(offers, rows, deepest);
  for (std::size_t most = 1; most < deepest && offers.size() > 1; ++most) {
    Ranking capped = rank(offers, rows, most);
    if (std::ranges::max(capped.scores) > std::ranges::max(best.scores)) {
      best = std::move(capped);
    }
  }
  costs_->last_drafts = steadiest(best.scores);
  for (const std::size_t index : std::span(best.offers).first(costs_->last_drafts)) {
    ++depths[index];
  }
  return depths;
}

// The best number of drafts, unless the last step's is within the margin of it.
std::size_t ProfitController::steadiest(std::span<const double> scores) const {
  const auto best = static_cast<std::size_t>(std::ranges::max_element(scores) - scores.begin());
  if (scores[best] < 1 + options_.least_profit) {
    return 0;
  }
  const std::size_t last = std::min(costs_->last_drafts, scores.size() - 1);
  const double margin = best > last ? options_.raise_margin : options_.lower_margin;
  return last > 0 && scores[best] < scores[last] * (1 + margin) ? last : best;
}

void ProfitController::end(const Outcome& outcome) {
  const double plain = plain_time_->value();
  // Reading a prompt is the price of a model that pays, and no sign that it does not.
  double gain = outcome.model_caught_up || outcome.probes ? 0 : -outcome.model_time;
  if (outcome.drafts == 0) {
    plain_time_->add(outcome.step_time, options_);
  } else {
    ++drafting_steps_;
    costs_->verifying.add(outcome.drafts, outcome.step_time / plain - 1);
    if (outcome.step_time < plain) {
      plain_time_->add(outcome.step_time, options_);  // The machine has become faster.
    }
    const double steps_spared =
        static_cast<double>(outcome.accepted) / static_cast<double>(streams_);
    gain += (1 + steps_spared) * plain - outcome.step_time;
  }
  if (outcome.model_depth > 0 && !outcome.model_caught_up) {
    costs_->proposing.add(outcome.model_depth, outcome.model_time / plain);
  }

  const double stall = kLargestLoss * plain;
  const double allowance = kTrialShare * outcome.step_time;
  draft_credit_ = std::min(stall, draft_credit_ + allowance + std::max(gain, -stall));
  probe_credit_ = std::min(0.0, probe_credit_ + allowance + std::max(gain, 0.0));
  if (outcome.probes) {
    probe_credit_ -=
        outcome.model_caught_up ? outcome.model_time : std::min(outcome.model_time, stall);
  }
}

}  // namespace cairn
