#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace cairn {

// The tokens that start every prompt about one state. It spares each of those prompts the cost of
// tokenising the state. The tokenizer must outlive it.
class Trunk {
 public:
  // The prompts will start with the first `shared_bytes` of `example`.
  Trunk(const Tokenizer& tokenizer, const MarkedText& example, std::size_t shared_bytes);

  const std::vector<Token>& tokens() const { return tokens_; }

  // The same as Tokenizer::encode_prompt, for any text.
  std::vector<Token> encode(const MarkedText& prompt) const;

 private:
  std::vector<Token> encode_window(const MarkedText& prompt) const;

  const Tokenizer* tokenizer_;
  std::string shared_text_;
  std::vector<Token> tokens_;
  // A prompt is tokenised from window_begin_, a little before the trunk's end. If that starts with
  // lead_in_, which ends as the trunk does, the rest follows the trunk. Empty: no window works.
  std::size_t window_begin_ = 0;
  std::vector<Token> lead_in_;
};

}  // namespace cairn
