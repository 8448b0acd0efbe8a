#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "text/spelling_table.h"

struct llama_vocab;

namespace cairn {

// A vocabulary's added tokens, such as <think>. It points into the vocabulary. Immutable.
class AddedTokens {
 public:
  explicit AddedTokens(const llama_vocab* vocabulary);

  // libllama's time grows with the square of the added tokens that one text spells. These parts of
  // `text` hold few each, and in turn give the same tokens as the whole.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  bool takes_blanks_after(Token token) const;

  const llama_vocab* vocabulary_;
  SpellingTable spellings_;
};

}  // namespace cairn
