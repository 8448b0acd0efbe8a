#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace cairn {

class Tokenizer;

// A vocabulary arranged so that one refused byte rules out every token that begins alike.
// Immutable: any thread may read it.
//
// The tokens are split by length into shelves. A repetition bound matters only to tokens long
// enough to reach it, so what is known about the shorter shelves stays true as a count runs down.
class TokenTrie {
 public:
  // Nodes are in depth-first order. Each is in two arrays, because a walk mostly needs only this.
  struct Step {
    std::uint32_t byte : 8;
    std::uint32_t depth : 24;  // How many bytes come before it.
  };
  struct Subtree {
    std::uint32_t end;          // The first node that is not below this one.
    std::uint32_t first_token;  // Its tokens end where those of `end` begin.
  };

  struct Shelf {
    std::uint32_t longest = 0;  // In bytes.
    std::vector<Token> tokens;  // In the order of their spellings.
    std::vector<Step> steps;
    std::vector<Subtree> subtrees;  // With one more, for the end of the last.
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  std::span<const Shelf> shelves() const { return shelves_; }
  // The control tokens that do not end an answer. They add no text to it.
  std::span<const Token> silent_tokens() const { return silent_tokens_; }

  // The most that a trie takes for a token of this many bytes.
  static constexpr std::size_t most_bytes(std::size_t length) {
    return sizeof(Token) + length * (sizeof(Step) + sizeof(Subtree));
  }

 private:
  std::vector<Shelf> shelves_;
  std::vector<Token> silent_tokens_;
};

// What a token is to a grammar. One that is unusable is on no shelf and in no list.
enum class TokenRole { kText, kSilent, kEnd, kUnusable };
TokenRole role_of(Token token, const Tokenizer& tokenizer);

}  // namespace cairn
