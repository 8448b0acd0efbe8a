#pragma once

#include <string>
#include <string_view>

namespace cairn {

// `bytes` for one line of a terminal or a log. Control characters, line separators, overrides of
// the writing direction and ill-formed bytes become escapes such as \n, \x1b and \u202e.
// Backslashes stay, so a second pass changes nothing.
std::string printable(std::string_view bytes);

// The same for prose, which keeps its line breaks and tabs.
std::string printable_prose(std::string_view bytes);

// The same for an error, which may list its causes on indented lines. No other line can start in
// it.
std::string printable_error(std::string_view bytes);

}  // namespace cairn
