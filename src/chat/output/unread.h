#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "chat/output/output_event.h"

namespace cairn {

inline constexpr std::string_view kJsonBlanks = " \t\r\n";

inline std::string_view without_outer_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kJsonBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kJsonBlanks) + 1);  // npos + 1 is 0.
}

// Output that has arrived and that no reader has taken, in whole characters. A reader leaves it
// only while it may be the start of a tag, so it stays short and little is looked at twice.
struct Unread {
  std::string_view text;
  std::optional<OutputEnd> end;  // Set when nothing more will come.

  std::string_view take(std::size_t count) {
    const std::string_view taken = text.substr(0, count);
    text.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_blanks() { return take(text.find_first_not_of(kJsonBlanks)); }

  // Up to `tag`, or to what may prove to be its start.
  std::string_view take_before(std::string_view tag) {
    Unread ahead = *this;
    while (!ahead.text.empty() && !ahead.text.starts_with(tag) && !ahead.awaits(tag)) {
      ahead.take(ahead.text.find(tag.front(), 1));
    }
    return take(text.size() - ahead.text.size());
  }

  // Whether all of the text is a start of `tag`, short of the whole.
  bool stops_inside(std::string_view tag) const {
    return text.size() < tag.size() && tag.starts_with(text);
  }

  // Whether only more text can tell if `tag` comes next.
  bool awaits(std::string_view tag) const { return !end && stops_inside(tag); }
};

}  // namespace cairn
