#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/decisions/decision_encoder.h"
#include "engine/engine.h"

namespace cairn {

// Which questions also read the whole vocabulary, at the cost of the whole output layer. The
// logits are the same bits either way.
enum class MassReadout { kNone, kFirstQuestion, kEveryQuestion };

struct ScoringOptions {
  double temperature = 1;
  MassReadout mass = MassReadout::kFirstQuestion;
  bool use_cache = true;  // When off, every branch reads its whole prompt and leaves nothing.
  std::string salt = {};
};

struct Decision {
  // Below this share of the model's probability, the options were not what it meant to say.
  static constexpr double kLowMass = 0.5;

  // Both follow the question's options.
  std::vector<double> logits;         // The mean over the branches, before the temperature.
  std::vector<double> probabilities;  // They sum to 1.
  // If the first branch read the whole vocabulary: the labels' share, and the likeliest token.
  std::optional<double> option_mass;
  std::optional<Token> best_token;
  std::vector<Timings> timings;  // Of each branch.

  // The likeliest option, and the first among equals.
  std::size_t choice() const;
  bool has_low_mass() const { return option_mass && *option_mass < kLowMass; }
};

// Questions that the engine is working on. Destroying it cancels the rest; what has been read of a
// state stays in the prefix cache. One thread at a time may call it.
//
//   const auto questions = encoder.encode(state, asked);
//   const std::vector<Decision> decisions = PendingDecisions(engine, questions, {}).finish();
class PendingDecisions {
 public:
  // Queues every branch at once, and keeps no reference to `questions`. Throws as Engine::submit.
  PendingDecisions(Engine& engine, std::span<const EncodedQuestion> questions,
                   const ScoringOptions& options);

  // Whether every branch is answered within `timeout`. Both throw what made a branch fail.
  bool wait(std::chrono::milliseconds timeout);
  // Waits for the rest, and returns one decision for each question.
  std::vector<Decision> finish();

 private:
  double temperature_;
  std::vector<std::vector<OptionOrder>> orders_;  // For each question, those of its branches.
  std::vector<Generation> branches_;
  std::vector<Answer> answers_;  // Of the first branches.
};

}  // namespace cairn
