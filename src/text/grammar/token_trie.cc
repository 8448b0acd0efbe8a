#include "text/grammar/token_trie.h"

#include <algorithm>
#include <array>
#include <utility>

#include "text/tokenizer.h"

namespace cairn {
namespace {

// The longest token of each shelf but the last.
constexpr auto kShelfLengths = std::to_array<std::size_t>({6, 12, 24});

using Spellings = std::vector<std::pair<std::string, Token>>;

TokenTrie::Shelf make_shelf(Spellings spellings) {
  std::ranges::sort(spellings);
  TokenTrie::Shelf shelf;
  std::vector<std::size_t> path;  // The nodes of the previous spelling.
  const auto shorten_path = [&](std::size_t length) {
    for (; path.size() > length; path.pop_back()) {
      shelf.subtrees[path.back()].end = static_cast<std::uint32_t>(shelf.steps.size());
    }
  };
  std::string_view previous;
  for (const auto& [spelling, token] : spellings) {
    shorten_path(
        static_cast<std::size_t>(std::ranges::mismatch(spelling, previous).in1 - spelling.begin()));
    while (path.size() < spelling.size()) {
      const auto depth = static_cast<std::uint32_t>(path.size());
      path.push_back(shelf.steps.size());
      shelf.steps.push_back({static_cast<std::uint8_t>(spelling[depth]), depth});
      shelf.subtrees.push_back({0, static_cast<std::uint32_t>(shelf.tokens.size())});
    }
    shelf.tokens.push_back(token);
    shelf.longest = std::max(shelf.longest, static_cast<std::uint32_t>(spelling.size()));
    previous = spelling;
  }
  shorten_path(0);
  shelf.subtrees.push_back({0, static_cast<std::uint32_t>(shelf.tokens.size())});
  shelf.steps.shrink_to_fit();
  shelf.subtrees.shrink_to_fit();
  return shelf;
}

}  // namespace

TokenRole role_of(Token token, const Tokenizer& tokenizer) {
  if (std::ranges::count(tokenizer.end_tokens(), token) > 0) {
    return TokenRole::kEnd;
  }
  const std::string text = tokenizer.piece(token, ControlTokens::kHide);
  if (text.empty()) {
    return tokenizer.piece(token).empty() ? TokenRole::kUnusable : TokenRole::kSilent;
  }
  // As in llama.cpp, no grammar yields a zero byte.
  return text.find('\0') == std::string::npos ? TokenRole::kText : TokenRole::kUnusable;
}

TokenTrie::TokenTrie(const Tokenizer& tokenizer) {
  std::array<Spellings, kShelfLengths.size() + 1> by_shelf;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const TokenRole role = role_of(token, tokenizer);
    if (role == TokenRole::kSilent) {
      silent_tokens_.push_back(token);
    } else if (role == TokenRole::kText) {
      std::string text = tokenizer.piece(token);
      const auto shelf =
          std::ranges::lower_bound(kShelfLengths, text.size()) - kShelfLengths.begin();
      by_shelf[static_cast<std::size_t>(shelf)].emplace_back(std::move(text), token);
    }
  }
  for (Spellings& spellings : by_shelf) {
    if (!spellings.empty()) {
      shelves_.push_back(make_shelf(std::move(spellings)));
    }
  }
}

}  // namespace cairn
