#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace cairn {

// Every prompt so far, as a cache of unlimited size would know them. It is the yardstick for the
// server's own prefix tree, so the two share no code. Each distinct token is stored once.
class SeenPrompts {
 public:
  // Remembers `prompt`, and returns its longest common prefix with an earlier one of that salt.
  std::size_t add(const std::string& salt, std::span<const Token> prompt);

 private:
  // The part of a prompt that was new when it came.
  struct Branch {
    std::vector<Token> tokens;
    // The branch that goes on with a token, after so many of `tokens`.
    std::map<std::pair<std::size_t, Token>, std::size_t> forks = {};
  };

  std::map<std::string, std::size_t> roots_;
  std::vector<Branch> branches_;
};

}  // namespace cairn
