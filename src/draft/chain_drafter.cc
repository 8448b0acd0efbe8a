#include "draft/chain_drafter.h"

#include <vector>

#include "draft/likeliest.h"

namespace cairn {
namespace {

// A side keeps no state, so a run repeats the rows that its last one attends to. They are too few
// to cost more than the pass over the weights does.
struct Chain {
  Proposal* proposal = nullptr;
  std::vector<Token> rows;
  std::vector<float> features;
};

}  // namespace

void ChainDrafter::propose(std::span<Proposal> proposals) {
  std::vector<Chain> chains;
  for (Proposal& proposal : proposals) {
    // There is no hidden state before the first token.
    if (proposal.subject.state->length() > 0) {
      chains.push_back({&proposal, {proposal.subject.tokens.back()}, {}});
    }
  }
  while (!chains.empty()) {
    Step step = new_step();
    for (const Chain& chain : chains) {
      step.add_side(*chain.proposal->subject.state, chain.rows, chain.features, Logits::kLast);
    }
    const StepLogits logits = run(attached().side, std::move(step));

    std::vector<Chain> growing;
    for (std::size_t output = 0; output < chains.size(); ++output) {
      const auto choice = confident_choice(logits[output], kDraftRivals, least_probability());
      if (!choice) {
        continue;
      }
      Chain& chain = chains[output];
      if (!attached().attends_to_drafts) {
        chain.rows.clear();
        chain.features.clear();
      }
      const std::span<const float> features = logits.features(output);
      chain.features.insert(chain.features.end(), features.begin(), features.end());
      chain.rows.push_back(token_of(*choice));
      chain.proposal->tokens.push_back(chain.rows.back());
      if (chain.proposal->tokens.size() < chain.proposal->most) {
        growing.push_back(std::move(chain));
      }
    }
    chains = std::move(growing);
  }
}

}  // namespace cairn
