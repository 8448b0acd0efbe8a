#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/grammar/automaton.h"
#include "text/grammar/grammar.h"
#include "text/grammar/token_trie.h"

namespace cairn {

// Says which tokens can continue one answer under a grammar. An end token can once the text is
// complete, and a control token only where the grammar refers to tokens. What it has cached never
// changes a verdict. The tokenizer must outlive it; one thread at a time may call it.
//
// Every call throws kInvalidArgument if the grammar needs more work or memory than Automaton
// allows.
class GrammarMatcher {
 public:
  GrammarMatcher(std::string_view gbnf, const Tokenizer& tokenizer);
  GrammarMatcher(const GrammarMatcher&) = delete;
  GrammarMatcher& operator=(const GrammarMatcher&) = delete;

  bool is_complete() const { return automaton_.is_complete(state_); }
  bool allows(Token token);
  // Moves past a token that it allows.
  void accept(Token token);
  // `logits` with negative infinity for each token that it does not allow.
  std::vector<float> mask(std::span<const float> logits);

  // How many nodes of the trie it has had to visit.
  std::size_t visited_nodes() const { return visited_nodes_; }

 private:
  using State = Automaton::State;
  using Bits = std::vector<std::uint64_t>;  // One for each token of a shelf; set if it is refused.

  State after(Token token);
  const Bits& refused_on(const TokenTrie::Shelf& shelf);
  std::size_t walk(const TokenTrie::Shelf& shelf, State state);
  void unmask_references(std::span<const float> logits, std::span<float> masked) const;
  void make_room();

  const Tokenizer* tokenizer_;
  Grammar grammar_;
  const TokenTrie* trie_;
  Automaton automaton_;
  State state_;
  std::map<std::pair<const TokenTrie::Shelf*, State>, Bits> masks_;
  Bits refused_;  // Of the last walk.
  std::size_t visited_nodes_ = 0;
};

}  // namespace cairn
