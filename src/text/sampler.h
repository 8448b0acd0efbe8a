#pragma once

#include <llama-cpp.h>

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "text/sampling_options.h"
#include "text/tokenizer.h"

namespace cairn {

class GrammarMatcher;

// Chooses the tokens of one answer. The tokenizer must outlive it; one thread at a time may call
// it.
//
// Listing a large vocabulary for libllama would cost more than a small model's layer. Where the
// options allow, only the highest logits and the tokens with a bias or penalty are listed, which
// leaves the choice as it was.
class Sampler {
 public:
  // Prompt and answer together never exceed `longest_sequence`. Throws kInvalidArgument.
  Sampler(const Tokenizer& tokenizer, const SamplingOptions& options, std::span<const Token> prompt,
          std::size_t longest_sequence);
  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  // Chooses the next token and remembers it. Throws kInvalidArgument if the options leave none
  // or the grammar exceeds its limits, and kBadModel if the logits are not numbers.
  Token sample(std::span<const float> logits);
  // Remembers a token that the caller chose, as if it had been sampled. Throws kInvalidArgument
  // if a grammar that is not held forbids it.
  void force(Token token);

  // While it is held the grammar sees no tokens and forbids none, except that the answer cannot
  // end before the grammar is satisfied. Hold it before the first token.
  void hold_grammar() { grammar_held_ = true; }
  void release_grammar() { grammar_held_ = false; }

 private:
  Token draw_from(std::span<const float> logits);
  void list_all(std::span<const float> logits);
  void list_likely(std::span<const float> logits);
  llama_token_data candidate(Token token, float logit) const;
  Token draw();
  bool grammar_allows(Token token);
  std::vector<float> allowed_logits(std::span<const float> logits);
  bool is_end(Token token) const;
  void accept(Token token);
  void remember(Token token);
  void mark_adjusted(Token token);

  const Tokenizer* tokenizer_;
  llama_sampler_ptr chain_;
  std::unique_ptr<GrammarMatcher> grammar_;  // Null without a grammar.
  bool grammar_held_ = false;
  std::size_t candidates_needed_;
  std::size_t penalised_history_;
  std::map<Token, float> bias_;
  // The tokens whose logits a bias or penalty may change, as a mask and as a list.
  std::vector<bool> is_adjusted_;
  std::vector<Token> adjusted_;
  std::vector<llama_token_data> candidates_;
};

}  // namespace cairn
