#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/code_points.h"

namespace cairn {

// A regular expression that matches whole strings.
struct Regex {
  enum class Kind { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd };

  Kind kind = Kind::kSequence;
  std::vector<Regex> parts = {};  // A repeat has one. A choice of none matches nothing.
  CodePoints points = {};
  std::uint32_t least = 0;
  std::uint32_t most = 0;
};

// The strings in which the ECMAScript `pattern` finds a match, with no kStart or kEnd left. Absent
// if it is malformed, very large, or beyond the subset in docs/structured-output.md.
std::optional<Regex> parse_regex(std::string_view pattern);

// The strings of a JSON Schema format. Absent for one that Cairn does not know.
std::optional<Regex> format_regex(std::string_view format);

// Exactly the strings of `regex` with `least` to `most` characters. Absent where changing the
// bounds of its repeats cannot give that.
std::optional<Regex> with_length(const Regex& regex, std::uint32_t least, std::uint32_t most);

}  // namespace cairn
