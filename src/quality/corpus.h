#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace cairn {

class Tokenizer;

// Tokens in chunks of one context each. A chunk starts from an empty cache, and each position in
// its second half is scored against the token that follows.
struct Corpus {
  static constexpr std::size_t kShortestContext = 3;

  std::size_t context = 0;
  std::vector<Token> tokens;

  std::size_t chunks() const { return tokens.size() / context; }
  std::span<const Token> chunk(std::size_t index) const {
    return std::span(tokens).subspan(index * context, context);
  }
  std::size_t first_scored() const { return context / 2; }
  std::size_t scored_per_chunk() const { return context - 1 - first_scored(); }
  std::size_t scored() const { return chunks() * scored_per_chunk(); }

  // Drops all but the first `most` whole chunks; 0 keeps every whole one.
  void keep_chunks(std::size_t most);
};

// Throws kInvalidArgument, naming `source`, if the text does not fill a chunk.
Corpus cut_text(const Tokenizer& tokenizer, std::string text, const std::string& source,
                std::size_t context, std::size_t most_chunks);

// The token that takes the first place in every chunk, if the model wants one.
std::optional<Token> leading_token(const Tokenizer& tokenizer);

}  // namespace cairn
