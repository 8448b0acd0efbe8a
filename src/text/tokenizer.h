#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/added_tokens.h"
#include "text/marked_text.h"
#include "text/spelling_table.h"
#include "weights/metadata.h"

struct llama_model;
struct llama_vocab;

namespace cairn {

class TokenTrie;

// Whether control tokens, such as <|im_end|>, appear in decoded text.
enum class ControlTokens { kHide, kShow };

// Tokens, and for each the offset in their text at which it ends.
struct PlacedTokens {
  std::vector<Token> tokens;
  std::vector<std::size_t> ends;
};

// A model's vocabulary, and the way between text and tokens. Immutable: any thread may call it.
class Tokenizer {
 public:
  // Throws kBadModel or kUnsupported.
  explicit Tokenizer(const Metadata& metadata);

  std::size_t size() const { return size_; }

  // Only template text yields control tokens. Bytes that are not UTF-8 count as U+FFFD.
  std::vector<Token> encode(const MarkedText& text) const;
  // The same, led by one beginning token if the model wants one.
  std::vector<Token> encode_prompt(const MarkedText& text) const;
  // The same tokens. Where the vocabulary drops characters, as some do blanks, the ends before
  // them come late, back to the last control token.
  PlacedTokens place_prompt(const MarkedText& text) const;

  // A token's bytes, which need not be whole characters. Both throw kInvalidArgument for an id
  // outside the vocabulary.
  std::string piece(Token token, ControlTokens control = ControlTokens::kShow) const;
  void check(std::span<const Token> tokens) const;

  bool is_control(Token token) const;
  // The tokens that end an answer.
  std::span<const Token> end_tokens() const { return end_tokens_; }
  // Empty where the model has none.
  std::string bos_text() const;
  std::string eos_text() const;
  // The end token of a model that wants one after every text.
  std::optional<Token> added_eos() const;

  const llama_vocab* vocabulary() const { return vocabulary_; }
  // For grammars. The first call builds it.
  const TokenTrie& trie() const;

 private:
  struct LazyTrie;

  // Both add to `ends` unless it is null.
  std::vector<Token> encode(const MarkedText& text, std::vector<std::size_t>* ends) const;
  std::vector<Token> encode_prompt(const MarkedText& text, std::vector<std::size_t>* ends) const;
  void add_ends(std::span<const Token> tokens, MarkedText::Range spelled,
                std::vector<std::size_t>& ends) const;
  void encode_plain(std::string_view bytes, std::vector<Token>& tokens) const;
  std::string text_of(Token token) const;

  std::shared_ptr<const llama_model> model_;
  const llama_vocab* vocabulary_;
  std::size_t size_;
  AddedTokens added_tokens_;
  std::vector<Token> end_tokens_;
  SpellingTable control_tokens_;
  std::shared_ptr<LazyTrie> trie_;
};

}  // namespace cairn
