#include "text/spelling_table.h"

namespace cairn {

void SpellingTable::add(std::string_view spelling, Token token) {
  tokens_.emplace(spelling, token);
  first_bytes_.set(static_cast<unsigned char>(spelling.front()));
}

SpellingTable::Match SpellingTable::longest_at_start(std::string_view text) const {
  Match longest;
  if (!first_bytes_[static_cast<unsigned char>(text.front())]) {
    return longest;
  }
  for (std::size_t length = 1; length <= text.size(); ++length) {
    const std::string_view start = text.substr(0, length);
    const auto entry = tokens_.lower_bound(start);
    if (entry == tokens_.end() || !entry->first.starts_with(start)) {
      break;
    }
    if (entry->first.size() == length) {
      longest = {entry->second, length};
    }
  }
  return longest;
}

}  // namespace cairn
