#include "text/answer_text.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace cairn {

AnswerText::AnswerText(const std::vector<std::string>& stop_strings) {
  for (const std::string& stop : stop_strings) {
    if (!stop.empty()) {
      stop_strings_.push_back(repair_utf8(stop));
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

std::string AnswerText::release(bool at_end) {
  if (found_stop_) {
    return {};
  }
  const std::size_t whole = unfinished_.size() - (at_end ? 0 : unfinished_utf8(unfinished_));
  held_ += repair_utf8(std::string_view(unfinished_).substr(0, whole));
  unfinished_.erase(0, whole);

  std::size_t safe = held_.size();
  for (const std::string& stop : stop_strings_) {
    if (const std::size_t position = held_.find(stop); position < safe) {
      safe = position;
      found_stop_ = stop;
    }
  }
  if (!found_stop_ && !at_end) {
    const auto begins_a_stop = [&](std::string_view tail) {
      return std::ranges::any_of(stop_strings_, [&](auto& stop) { return stop.starts_with(tail); });
    };
    safe = 0;
    while (safe < held_.size() && !begins_a_stop(std::string_view(held_).substr(safe))) {
      ++safe;
    }
  }
  std::string text = held_.substr(0, safe);
  held_.erase(0, safe);
  return text;
}

}  // namespace cairn
