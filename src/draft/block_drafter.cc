#include "draft/block_drafter.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "draft/likeliest.h"

namespace cairn {
namespace {

// It copies, so that the table does not become resident.
std::vector<float> read_row(const Tensor& table, Token token) {
  std::vector<std::byte> encoded(table.row_bytes());
  table.file->copy(table.row_range(static_cast<std::size_t>(token), 1), encoded.data());
  std::vector<float> row(table.columns());
  decode_values(table.type, encoded.data(), row);
  return row;
}

float dot(std::span<const float> left, std::span<const float> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0F);
}

// The drafter's own estimate that the target accepts a slot.
double confidence(const MarkovHead& head, std::span<const float> slot,
                  std::span<const float> previous) {
  const std::span<const float> weights = head.confidence;
  const float logit =
      dot(slot, weights) + dot(previous, weights.subspan(slot.size())) + head.confidence_bias;
  return 1 / (1 + std::exp(-logit));
}

}  // namespace

void BlockDrafter::propose(std::span<Proposal> proposals) {
  const std::size_t idle_rows = block().anchor_drafts ? 0 : 1;
  Step step = new_step();
  std::vector<Walk> walks;
  for (Proposal& proposal : proposals) {
    const Token anchor = proposal.subject.tokens.back();
    std::vector<Token> rows = {anchor};
    rows.resize(std::min(idle_rows + proposal.most, block().size), block().mask);
    const std::size_t first = step.add_side(*proposal.subject.state, rows, {}, Logits::kAll);
    walks.push_back({&proposal, first + idle_rows, first + rows.size(), anchor});
  }
  const StepLogits slots = run(attached().side, std::move(step));

  while (!walks.empty()) {
    const Choices choices = choose_next(walks, slots);
    for (std::size_t index = 0; index < walks.size(); ++index) {
      Walk& walk = walks[index];
      if (const std::optional<Token> choice = choices[index]) {
        walk.proposal->tokens.push_back(*choice);
        walk.previous = *choice;
        ++walk.output;
      } else {
        walk.end = walk.output;
      }
    }
    std::erase_if(walks, [](const Walk& walk) { return walk.output == walk.end; });
  }
}

BlockDrafter::Choices BlockDrafter::choose_next(std::span<const Walk> walks,
                                                const StepLogits& slots) {
  if (block().markov) {
    return choose_by_markov_head(walks, slots);
  }
  Choices choices;
  for (const Walk& walk : walks) {
    choices.push_back(block().selector ? choose_by_selector(walk, slots)
                                       : choose(slots[walk.output], least_probability()));
  }
  return choices;
}

std::optional<Token> BlockDrafter::choose(std::span<const float> logits, double least) const {
  const auto choice = confident_choice(logits, kDraftRivals, least);
  return choice ? std::optional(token_of(*choice)) : std::nullopt;
}

std::optional<Token> BlockDrafter::choose_by_selector(const Walk& walk,
                                                      const StepLogits& slots) const {
  const DraftSelector& selector = *block().selector;
  std::vector<float> wish = read_row(*selector.predecessors, walk.previous);
  std::ranges::transform(wish, slots.features(walk.output), wish.begin(), std::multiplies());
  const std::vector<Ranked> candidates = highest_scores(slots[walk.output], selector.candidates);
  std::vector<float> scores(candidates.size());
  std::ranges::transform(candidates, scores.begin(), [&](const Ranked& candidate) {
    return candidate.score + dot(wish, read_row(*selector.successors, token_of(candidate.index)));
  });
  const auto choice = confident_choice(scores, selector.candidates, least_probability());
  return choice ? std::optional(token_of(candidates[*choice].index)) : std::nullopt;
}

BlockDrafter::Choices BlockDrafter::choose_by_markov_head(std::span<const Walk> walks,
                                                          const StepLogits& slots) {
  const MarkovHead& head = *block().markov;
  Step step = new_step();
  for (const Walk& walk : walks) {
    step.add_side(*walk.proposal->subject.state, {&walk.previous, 1}, {}, Logits::kLast);
  }
  const StepLogits biases = run(head.side, std::move(step));

  Choices choices;
  for (std::size_t index = 0; index < walks.size(); ++index) {
    const std::size_t slot = walks[index].output;
    biased_logits_.resize(slots[slot].size());
    std::ranges::transform(slots[slot], biases[index], biased_logits_.begin(), std::plus());
    if (head.confidence.empty()) {
      choices.push_back(choose(biased_logits_, least_probability()));
    } else if (confidence(head, slots.features(slot), biases.features(index)) >=
               least_probability()) {
      choices.push_back(choose(biased_logits_, 0));
    } else {
      choices.emplace_back();
    }
  }
  return choices;
}

}  // namespace cairn
