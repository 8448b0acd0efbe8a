#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "draft/ladder.h"

namespace cairn {

// One request's last proposal from one drafter, until the tokens prove it right or wrong.
struct Guess {
  std::vector<Token> tokens;
  std::size_t start = 0;    // The position of its first token.
  std::size_t checked = 0;  // Tokens that have proved right.
  std::size_t streak = 0;   // Right tokens in a row, through earlier guesses.
  std::size_t mood = 0;     // What the streak came to when it was made.

  bool is_open() const { return checked < tokens.size(); }
};

// How often one drafter is right, by depth and by how long it has just been right: a model that
// is copying goes on copying. It learns from the tokens that a request really gets, so a guess
// need not be verified to count.
class Acceptance {
 public:
  explicit Acceptance(double smoothing) : memory_(1 - smoothing / 4) {}

  // Replaces `guess` by `tokens`, which follow `length` tokens.
  void begin(Guess& guess, std::span<const Token> tokens, std::size_t length);
  void check(Guess& guess, std::span<const Token> sequence);
  // For each of the next `depth` tokens, the chance that it and those before it are right.
  std::vector<double> survival(const Guess& last, std::size_t depth) const;

 private:
  struct Count {
    double right = 0;
    double all = 0;
  };

  double memory_;
  std::array<std::array<Count, kRungs.size()>, 3> counts_ = {};  // By mood, then by rung.
};

}  // namespace cairn
