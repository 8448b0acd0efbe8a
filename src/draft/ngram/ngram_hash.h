#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace cairn {

// The hash of a window of tokens, which slides in constant time.
class NgramHash {
 public:
  explicit NgramHash(std::span<const Token> window) {
    for (const Token token : window) {
      sum_ = sum_ * kBase + static_cast<std::uint64_t>(token);
      past_weight_ *= kBase;
    }
  }

  void slide(Token leaving, Token entering) {
    sum_ = sum_ * kBase + static_cast<std::uint64_t>(entering) -
           past_weight_ * static_cast<std::uint64_t>(leaving);
  }

  // Every bit depends on all of the window and the seed.
  std::uint64_t value(std::uint64_t seed = 0) const {
    std::uint64_t bits = sum_ ^ seed;
    bits = (bits ^ (bits >> 32U)) * kBase;
    bits = (bits ^ (bits >> 29U)) * kBase;
    return bits ^ (bits >> 32U);
  }

 private:
  static constexpr std::uint64_t kBase = 0x9E3779B97F4A7C15;

  std::uint64_t sum_ = 0;
  std::uint64_t past_weight_ = 1;  // Of the token that has just left.
};

// Calls visit(hash, place) for each place from `first` on that has `key` tokens before it and one
// at it.
void for_each_ngram(std::span<const Token> tokens, std::size_t key, std::size_t first,
                    const auto& visit) {
  std::size_t place = first > key ? first : key;
  if (place >= tokens.size()) {
    return;
  }
  NgramHash hash(tokens.subspan(place - key, key));
  for (; place < tokens.size(); ++place) {
    visit(hash, place);
    hash.slide(tokens[place - key], tokens[place]);
  }
}

}  // namespace cairn
