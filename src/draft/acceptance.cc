#include "draft/acceptance.h"

namespace cairn {
namespace {

constexpr std::size_t kLongStreak = 8;
// By mood. Each weighs as much as one trial.
constexpr std::array kFirstChances = {0.5, 0.7, 0.9};

std::size_t mood_of(std::size_t streak) {
  return streak >= kLongStreak ? 2 : std::min<std::size_t>(streak, 1);
}

}  // namespace

void Acceptance::begin(Guess& guess, std::span<const Token> tokens, std::size_t length) {
  guess = {{tokens.begin(), tokens.end()}, length, 0, guess.streak, mood_of(guess.streak)};
  for (Count& count : counts_[guess.mood]) {
    count = {count.right * memory_, count.all * memory_};
  }
}

void Acceptance::check(Guess& guess, std::span<const Token> sequence) {
  while (guess.is_open() && guess.start + guess.checked < sequence.size()) {
    Count& count = counts_[guess.mood][rung_of(guess.checked + 1)];
    ++count.all;
    if (guess.tokens[guess.checked] != sequence[guess.start + guess.checked]) {
      guess.tokens.resize(guess.checked);
      guess.streak = 0;
      return;
    }
    ++count.right;
    ++guess.checked;
    ++guess.streak;
  }
}

std::vector<double> Acceptance::survival(const Guess& last, std::size_t depth) const {
  const std::size_t mood = mood_of(last.streak);
  std::vector<double> chances;
  double chance = kFirstChances[mood];
  for (std::size_t rung = 1; chances.size() < depth && rung < kRungs.size(); ++rung) {
    // A depth that is seldom tried comes to look like the one before, and so is tried again.
    const Count& count = counts_[mood][rung];
    chance = (count.right + chance) / (count.all + 1);
    while (chances.size() < std::min(depth, kRungs[rung])) {
      chances.push_back(chance * (chances.empty() ? 1 : chances.back()));
    }
  }
  return chances;
}

}  // namespace cairn
