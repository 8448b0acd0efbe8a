#include "text/grammar/matcher.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "text/tokenizer.h"

namespace cairn {
namespace {

constexpr std::size_t kWordBits = 64;
constexpr std::uint64_t kAllBits = ~std::uint64_t{0};
// A shorter walk is cheaper to repeat than its mask is to keep.
constexpr std::size_t kShortestKeptWalk = 1024;

void set_bits(std::uint64_t* words, std::size_t begin, std::size_t end) {
  while (begin < end) {
    const std::size_t offset = begin % kWordBits;
    const std::size_t count = std::min(end - begin, kWordBits - offset);
    words[begin / kWordBits] |= kAllBits >> (kWordBits - count) << offset;
    begin += count;
  }
}

void unmask(Token token, std::span<const float> logits, std::span<float> masked) {
  masked[static_cast<std::size_t>(token)] = logits[static_cast<std::size_t>(token)];
}

}  // namespace

GrammarMatcher::GrammarMatcher(std::string_view gbnf, const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      grammar_(parse_gbnf(gbnf, tokenizer)),
      trie_(&tokenizer.trie()),
      automaton_(grammar_),
      state_(automaton_.start()) {}

bool GrammarMatcher::allows(Token token) {
  return after(token) != Automaton::kDead;
}

void GrammarMatcher::accept(Token token) {
  state_ = after(token);
  ensure(state_ != Automaton::kDead, "a grammar is given only tokens that it allows");
  automaton_.allow_more_work();
}

GrammarMatcher::State GrammarMatcher::after(Token token) {
  make_room();
  switch (role_of(token, *tokenizer_)) {
    case TokenRole::kEnd:
      return is_complete() ? state_ : Automaton::kDead;
    case TokenRole::kUnusable:
      return Automaton::kDead;
    case TokenRole::kSilent:
      return automaton_.after_token(state_, token, Automaton::kDead);
    case TokenRole::kText:
      break;
  }
  State spelled = state_;
  for (const char byte : tokenizer_->piece(token)) {
    spelled = automaton_.after_byte(spelled, static_cast<std::uint8_t>(byte));
  }
  return automaton_.after_token(state_, token, spelled);
}

std::vector<float> GrammarMatcher::mask(std::span<const float> logits) {
  std::vector<float> masked(logits.size(), -std::numeric_limits<float>::infinity());
  for (const TokenTrie::Shelf& shelf : trie_->shelves()) {
    const Bits& refused = refused_on(shelf);
    for (std::size_t word = 0; word < refused.size(); ++word) {
      for (std::uint64_t allowed = ~refused[word]; allowed != 0; allowed &= allowed - 1) {
        const auto bit = static_cast<std::size_t>(std::countr_zero(allowed));
        unmask(shelf.tokens[word * kWordBits + bit], logits, masked);
      }
    }
  }
  unmask_references(logits, masked);
  if (is_complete()) {
    for (const Token token : tokenizer_->end_tokens()) {
      unmask(token, logits, masked);
    }
  }
  return masked;
}

const GrammarMatcher::Bits& GrammarMatcher::refused_on(const TokenTrie::Shelf& shelf) {
  make_room();
  const std::pair key(&shelf, automaton_.within(state_, shelf.longest));
  if (const auto known = masks_.find(key); known != masks_.end()) {
    return known->second;
  }
  const std::size_t visited = walk(shelf, key.second);
  visited_nodes_ += visited;
  if (visited >= kShortestKeptWalk) {
    automaton_.add_bytes(refused_.size() * sizeof(std::uint64_t));
    masks_.emplace(key, refused_);
  }
  return refused_;
}

// Fills refused_, and returns how many nodes that took.
std::size_t GrammarMatcher::walk(const TokenTrie::Shelf& shelf, State state) {
  refused_.assign(divide_up(shelf.tokens.size(), kWordBits), 0);
  set_bits(refused_.data(), shelf.tokens.size(), refused_.size() * kWordBits);
  std::vector<State> path(shelf.longest + 1, state);  // The state before each byte.
  const std::span<const TokenTrie::Step> steps = shelf.steps;
  std::size_t visited = 0;
  for (std::size_t node = 0; node < steps.size(); ++visited) {
    const TokenTrie::Step step = steps[node];
    const State next = automaton_.after_byte(path[step.depth], step.byte);
    if (next != Automaton::kDead) {
      path[step.depth + 1] = next;
      ++node;
    } else {
      const TokenTrie::Subtree subtree = shelf.subtrees[node];
      node = subtree.end;
      set_bits(refused_.data(), subtree.first_token, shelf.subtrees[node].first_token);
    }
  }
  return visited;
}

void GrammarMatcher::unmask_references(std::span<const float> logits,
                                       std::span<float> masked) const {
  std::set<Token> excepted;
  for (const Automaton::Place place : automaton_.places(state_)) {
    const Grammar::Node& node = grammar_.nodes[place.node];
    const auto token = static_cast<Token>(node.operand);
    if (node.kind == Grammar::Kind::kOtherToken) {
      excepted.insert(token);
    } else if (node.kind == Grammar::Kind::kToken) {
      const TokenRole role = role_of(token, *tokenizer_);
      if (role == TokenRole::kText || role == TokenRole::kSilent) {
        unmask(token, logits, masked);
      }
    }
  }
  if (excepted.empty()) {
    return;
  }
  // Of two negated references, each takes the token that the other refuses.
  const Token refused = excepted.size() == 1 ? *excepted.begin() : -1;
  const auto unmask_others = [&](std::span<const Token> tokens) {
    for (const Token token : tokens) {
      if (token != refused) {
        unmask(token, logits, masked);
      }
    }
  };
  unmask_others(trie_->silent_tokens());
  for (const TokenTrie::Shelf& shelf : trie_->shelves()) {
    unmask_others(shelf.tokens);
  }
}

// Half of the memory is always free for the next walk.
void GrammarMatcher::make_room() {
  if (automaton_.bytes() > Automaton::kMostBytes / 2) {
    masks_.clear();
    state_ = automaton_.keep_only(state_);
  }
}

}  // namespace cairn
