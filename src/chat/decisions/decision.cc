#include "chat/decisions/decision.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "quality/scaled_probabilities.h"

namespace cairn {
namespace {

std::optional<double> mass_of(const Scores& scores) {
  if (!scores.log_total) {
    return std::nullopt;
  }
  double mass = 0;
  for (const float logit : scores.logits) {
    mass += std::exp(logit - *scores.log_total);
  }
  return std::min(mass, 1.0);
}

Decision combine(std::span<const Answer> answers, std::span<const OptionOrder> orders,
                 double temperature) {
  Decision decision;
  decision.logits.resize(orders.front().size());
  for (std::size_t branch = 0; branch < orders.size(); ++branch) {
    for (std::size_t place = 0; place < decision.logits.size(); ++place) {
      decision.logits[orders[branch][place]] += answers[branch].scores->logits[place];
    }
    decision.timings.push_back(answers[branch].timings);
  }
  for (double& logit : decision.logits) {
    logit /= static_cast<double>(orders.size());
  }
  decision.probabilities = scaled_probabilities(decision.logits, temperature);
  decision.option_mass = mass_of(*answers.front().scores);
  decision.best_token = answers.front().scores->best;
  return decision;
}

}  // namespace

std::size_t Decision::choice() const {
  return static_cast<std::size_t>(std::ranges::max_element(logits) - logits.begin());
}

PendingDecisions::PendingDecisions(Engine& engine, std::span<const EncodedQuestion> questions,
                                   const ScoringOptions& options)
    : temperature_(options.temperature) {
  std::vector<Request> requests;
  for (const EncodedQuestion& question : questions) {
    const bool reads_mass = options.mass == MassReadout::kEveryQuestion ||
                            (options.mass == MassReadout::kFirstQuestion && orders_.empty());
    std::vector<OptionOrder>& orders = orders_.emplace_back();
    for (const Branch& branch : question.branches) {
      Request& request = requests.emplace_back();
      request.prompt = branch.tokens;
      request.readout = {question.label_tokens, reads_mass && orders.empty()};
      request.cache = {.enabled = options.use_cache, .salt = options.salt, .trunk = branch.trunk};
      orders.push_back(branch.order);
    }
  }
  branches_ = engine.submit_all(std::move(requests));
}

bool PendingDecisions::wait(std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + timeout;
  while (answers_.size() < branches_.size()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    std::optional<Answer> answer = branches_[answers_.size()].take(Await::kEnd, left);
    if (!answer) {
      return false;
    }
    answers_.push_back(std::move(*answer));
  }
  return true;
}

std::vector<Decision> PendingDecisions::finish() {
  while (answers_.size() < branches_.size()) {
    answers_.push_back(branches_[answers_.size()].finish());
  }
  std::vector<Decision> decisions;
  std::span<const Answer> answers = answers_;
  for (const std::vector<OptionOrder>& orders : orders_) {
    decisions.push_back(combine(answers.first(orders.size()), orders, temperature_));
    answers = answers.subspan(orders.size());
  }
  return decisions;
}

}  // namespace cairn
