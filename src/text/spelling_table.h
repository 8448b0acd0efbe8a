#pragma once

#include <bitset>
#include <cstddef>
#include <map>
#include <string_view>

#include "base/token.h"

namespace cairn {

// Finds which of some tokens a text spells. It borrows their spellings.
class SpellingTable {
 public:
  struct Match {
    Token token = 0;
    std::size_t length = 0;  // 0: no match.
  };

  // Neither takes empty text.
  void add(std::string_view spelling, Token token);
  Match longest_at_start(std::string_view text) const;

 private:
  std::map<std::string_view, Token> tokens_;
  std::bitset<256> first_bytes_;
};

}  // namespace cairn
