#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "engine/loop_guard.h"

namespace cairn {

// Looks for a loop in the last tokens of one region of an output. docs/reasoning.md defines the
// detectors. A token costs constant time, and a check about as much as sorting the window.
class LoopWatch {
 public:
  enum class Region { kReasoning, kVisible };

  // `options` have passed their check.
  LoopWatch(const LoopGuardOptions& options, Region region) : options_(options), region_(region) {}

  // `piece` is the token's text. Finds a loop only when a check falls due.
  std::optional<Loop> add(Token token, std::string_view piece);

 private:
  std::optional<Loop> check();

  LoopGuardOptions options_;
  Region region_;
  std::size_t count_ = 0;
  // At least the window's tokens, and whether each has a digit.
  std::vector<Token> tokens_;
  std::vector<bool> has_digit_;
};

}  // namespace cairn
