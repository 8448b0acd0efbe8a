#include "server/decision_turns.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>
#include <iterator>

#include "server/abandonment.h"

namespace cairn {
namespace {

// The second keeps the engine busy while this thread collects the first.
constexpr std::size_t kTurnsQueued = 2;

// A turn fills the engine's places and one of its steps. It also reads as many tokens as the state
// has, so the work at most doubles if other requests evict the state between turns.
std::size_t questions_in_turn(std::span<const EncodedQuestion> questions,
                              const EngineOptions& engine, bool shares_state) {
  std::size_t count = 0;
  std::size_t branches = 0;
  std::size_t tokens = 0;
  std::size_t least_tokens = engine.step_rows;
  while (count < questions.size() && (branches < engine.parallel || tokens < least_tokens)) {
    for (const Branch& branch : questions[count++].branches) {
      const std::size_t shared = shares_state ? branch.trunk : 0;
      ++branches;
      tokens += branch.tokens.size() - shared;
      least_tokens = std::max(least_tokens, shared);
    }
  }
  return count;
}

}  // namespace

std::vector<Decision> decide_in_turns(Engine& engine, std::span<const EncodedQuestion> questions,
                                      ScoringOptions options,
                                      const std::function<bool()>& is_abandoned) {
  std::vector<Decision> decisions;
  std::deque<PendingDecisions> turns;
  while (!questions.empty() || !turns.empty()) {
    if (!questions.empty() && turns.size() < kTurnsQueued) {
      const std::size_t count = questions_in_turn(questions, engine.options(), options.use_cache);
      turns.emplace_back(engine, questions.first(count), options);
      questions = questions.subspan(count);
      if (options.mass == MassReadout::kFirstQuestion) {
        options.mass = MassReadout::kNone;
      }
    } else if (is_abandoned()) {
      spdlog::info("cancelled a request");
      refuse_abandoned();
    } else if (turns.front().wait(kAbandonmentCheck)) {
      std::ranges::move(turns.front().finish(), std::back_inserter(decisions));
      turns.pop_front();
    }
  }
  return decisions;
}

}  // namespace cairn
