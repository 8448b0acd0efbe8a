#include "text/added_tokens.h"

#include <llama.h>

#include <algorithm>

namespace cairn {
namespace {

constexpr std::size_t kLongestUnsplitText = 8192;
constexpr std::size_t kAddedTokensInPart = 256;

}  // namespace

AddedTokens::AddedTokens(const llama_vocab* vocabulary) : vocabulary_(vocabulary) {
  constexpr int kKinds =
      LLAMA_TOKEN_ATTR_USER_DEFINED | LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN;
  const llama_token size = llama_vocab_n_tokens(vocabulary);
  for (llama_token token = 0; token < size; ++token) {
    const llama_token_attr attributes = llama_vocab_get_attr(vocabulary, token);
    if ((attributes & kKinds) == LLAMA_TOKEN_ATTR_USER_DEFINED) {
      spellings_.add(llama_vocab_get_text(vocabulary, token), token);
    }
  }
}

bool AddedTokens::takes_blanks_after(Token token) const {
  return (llama_vocab_get_attr(vocabulary_, token) & LLAMA_TOKEN_ATTR_RSTRIP) != 0;
}

// Among spellings that overlap, libllama takes the longest first. So a token surely ends where one
// spelling covers all that it overlaps.
std::vector<std::string_view> AddedTokens::split(std::string_view text) const {
  if (text.size() <= kLongestUnsplitText) {
    return {text};
  }
  std::vector<std::string_view> parts;
  std::size_t begin = 0;
  std::size_t count = 0;
  std::size_t reach = 0;      // Of all the spellings so far.
  std::size_t token_end = 0;  // Of the last one that overlaps none before it.
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (count >= kAddedTokensInPart && at == reach && at == token_end) {
      parts.push_back(text.substr(begin, at - begin));
      begin = at;
      count = 0;
    }
    const SpellingTable::Match spelt = spellings_.longest_at_start(text.substr(at));
    if (spelt.length > 0 && at >= reach) {
      ++count;
      token_end = takes_blanks_after(spelt.token) ? 0 : at + spelt.length;
    }
    reach = std::max(reach, at + spelt.length);
  }
  parts.push_back(text.substr(begin));
  return parts;
}

}  // namespace cairn
