#include "chat/decisions/trunk.h"

#include <algorithm>
#include <span>

namespace cairn {
namespace {

// The last shared tokens can merge with the start of a question.
constexpr std::size_t kUnsettledTokens = 2;
// A window's first tokens may differ from the whole prompt's, since it starts in the middle of a
// text. From its last shared ones on, it must agree.
constexpr std::size_t kLeadInTokens = 32;
constexpr std::size_t kAgreeingTokens = 16;

}  // namespace

Trunk::Trunk(const Tokenizer& tokenizer, const MarkedText& example, std::size_t shared_bytes)
    : tokenizer_(&tokenizer), shared_text_(example.str().substr(0, shared_bytes)) {
  const PlacedTokens placed = tokenizer.place_prompt(example);
  const auto shared = static_cast<std::size_t>(std::ranges::upper_bound(placed.ends, shared_bytes) -
                                               placed.ends.begin());
  tokens_ = placed.tokens;
  tokens_.resize(shared - std::min(shared, kUnsettledTokens));
  if (tokens_.size() <= kLeadInTokens) {
    return;
  }

  window_begin_ = placed.ends[tokens_.size() - kLeadInTokens - 1];
  const std::vector<Token> window = encode_window(example);
  const std::size_t rest = placed.tokens.size() - tokens_.size();
  const std::span<const Token> ending = std::span(placed.tokens).last(kAgreeingTokens + rest);
  if (window.size() >= ending.size() &&
      std::ranges::equal(std::span(window).last(ending.size()), ending)) {
    lead_in_ = window;
    lead_in_.resize(window.size() - rest);
  }
}

std::vector<Token> Trunk::encode(const MarkedText& prompt) const {
  if (!lead_in_.empty() && prompt.str().starts_with(shared_text_)) {
    const std::vector<Token> window = encode_window(prompt);
    const auto [lead_in_end, rest] = std::ranges::mismatch(lead_in_, window);
    if (lead_in_end == lead_in_.end()) {
      std::vector<Token> tokens = tokens_;
      tokens.insert(tokens.end(), rest, window.end());
      return tokens;
    }
  }
  return tokenizer_->encode_prompt(prompt);
}

std::vector<Token> Trunk::encode_window(const MarkedText& prompt) const {
  return tokenizer_->encode(prompt.slice(window_begin_, prompt.size()));
}

}  // namespace cairn
