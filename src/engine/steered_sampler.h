#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/reasoning_tracker.h"
#include "engine/request.h"
#include "text/sampler.h"

namespace cairn {

// Chooses the tokens of an output that may reason before it answers: it can write the closing tag
// for the model, and applies a grammar to the answer alone. It borrows the tokenizer.
//
// With a grammar, a second sampler without one proposes all that comes before the answer, since a
// proposal must be seen before it is known which of the two regions it belongs to.
class SteeredSampler {
 public:
  // Throws kInvalidArgument.
  SteeredSampler(const Request& request, const Tokenizer& tokenizer, std::size_t context);

  // `sequence` is the prompt and all that this has returned, which `tracker` has read. Throws what
  // Sampler does.
  Token next(std::span<const float> logits, std::span<const Token> sequence,
             const ReasoningTracker& tracker);
  // The next tokens are the closing message and tag.
  void close_reasoning() { forced_.assign(closing_.begin(), closing_.end()); }
  // Whether a grammar still waits for the reasoning to end.
  bool awaits_answer() const { return proposer_.has_value(); }
  // In place of the end token just returned: the closing tag's first token. The rest come next.
  Token close_instead() { return force(close_tag_); }
  bool is_forcing() const { return !forced_.empty(); }

  // A token's part in the output's text: empty for an end token or a hidden control token.
  std::string text_of(Token token) const;
  bool is_end(Token token) const;

 private:
  Token take_forced();
  Token force(std::string_view text);
  std::optional<Token> sample_before_answer(std::span<const float> logits,
                                            const ReasoningTracker& tracker);
  bool begin_answer(std::span<const Token> sequence);

  const Tokenizer* tokenizer_;
  SamplingOptions options_;
  std::size_t context_;
  std::size_t prompt_tokens_;
  std::vector<Token> shown_;
  std::string close_tag_;
  std::vector<Token> closing_;
  std::deque<Token> forced_;

  Sampler sampler_;
  std::optional<Sampler> proposer_;  // Until the answer begins, `sampler_` has seen no output.
  bool has_reasoned_ = false;
  std::size_t line_breaks_ = 0;  // After the closing tag.
};

}  // namespace cairn
