#pragma once

#include <bitset>
#include <cstddef>
#include <map>
#include <string_view>
#include <vector>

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
  struct Spelt {
    std::size_t length = 0;
    bool takes_blanks_after = false;
  };

  Spelt longest_at_start(std::string_view text) const;

  std::map<std::string_view, bool> takes_blanks_;
  std::bitset<256> first_bytes_;
};

}  // namespace cairn
