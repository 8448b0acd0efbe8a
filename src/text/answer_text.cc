#include "text/answer_text.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace cairn {

AnswerText::AnswerText(const std::vector<std::string>& stop_strings) {
  for (const std::string& stop : stop_strings) {
    if (!stop.empty()) {
      searches_.push_back({repair_utf8(stop)});
    }
  }
}

std::string AnswerText::append(std::string_view bytes) {
  unfinished_ += bytes;
  return release(false);
}

std::string AnswerText::finish() {
  return release(true);
}

std::size_t AnswerText::Search::extend(std::size_t length, char byte) const {
  while (length > 0 && stop[length] != byte) {
    length = fallbacks[length];
  }
  return stop[length] == byte ? length + 1 : 0;
}

std::optional<std::size_t> AnswerText::Search::read(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    matched = extend(matched, text[at]);
    if (matched == stop.size()) {
      return at + 1;
    }
    if (matched == fallbacks.size()) {
      fallbacks.push_back(extend(fallbacks.back(), stop[matched - 1]));
    }
  }
  return std::nullopt;
}

std::string AnswerText::release(bool at_end) {
  if (found_stop_) {
    return {};
  }
  const std::size_t whole = unfinished_.size() - (at_end ? 0 : unfinished_utf8(unfinished_));
  const std::size_t searched = held_.size();
  held_ += repair_utf8(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);

  std::size_t safe = held_.size();
  std::size_t begun = 0;
  for (Search& search : searches_) {
    const std::optional<std::size_t> end = search.read(std::string_view(held_).substr(searched));
    if (end && searched + *end - search.stop.size() < safe) {
      safe = searched + *end - search.stop.size();
      found_stop_ = search.stop;
    }
    search.matched = at_end ? 0 : search.matched;
    begun = std::max(begun, search.matched);
  }
  safe -= found_stop_ ? 0 : begun;
  std::string text = held_.substr(0, safe);
  held_.erase(0, safe);
  return text;
}

}  // namespace cairn
