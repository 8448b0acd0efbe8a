// Reads the regular expressions of JSON Schema's `pattern`.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "text/grammar/grammar.h"
#include "text/grammar/regex.h"

namespace cairn {
namespace {

using Kind = Regex::Kind;
using Ranges = std::vector<CodePoints::Range>;

constexpr std::size_t kLongestPattern = 8192;
constexpr int kDeepestGroups = 32;

struct Unsupported {};

Regex character(CodePoints points) {
  if (points.empty()) {
    throw Unsupported();
  }
  return {.kind = Kind::kCharacter, .points = std::move(points)};
}

std::optional<CodePoints> named_class(char letter) {
  switch (std::tolower(static_cast<unsigned char>(letter))) {
    case 'd':
      return CodePoints(Ranges{{'0', '9'}});
    case 'w':
      return CodePoints({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    case 's':
      return CodePoints({{'\t', '\r'},
                         {' ', ' '},
                         {0xA0, 0xA0},
                         {0x1680, 0x1680},
                         {0x2000, 0x200A},
                         {0x2028, 0x2029},
                         {0x202F, 0x202F},
                         {0x205F, 0x205F},
                         {0x3000, 0x3000},
                         {0xFEFF, 0xFEFF}});
    default:
      return std::nullopt;
  }
}

bool is_one_character(const CodePoints& points) {
  return points.ranges().size() == 1 && points.ranges()[0].low == points.ranges()[0].high;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : rest_(pattern) {}

  Regex parse() && {
    Regex regex = read_choice(0);
    if (!rest_.empty()) {
      throw Unsupported();
    }
    return regex;
  }

 private:
  bool take(std::string_view start) {
    const bool found = rest_.starts_with(start);
    rest_.remove_prefix(found ? start.size() : 0);
    return found;
  }

  char32_t take_character() {
    if (rest_.empty()) {
      throw Unsupported();
    }
    return take_code_point(rest_);
  }

  Regex read_choice(int depth) {
    Regex choice{Kind::kChoice};
    do {
      Regex& sequence = choice.parts.emplace_back();
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        sequence.parts.push_back(read_quantifier(read_atom(depth)));
      }
    } while (take("|"));
    return choice;
  }

  Regex read_atom(int depth) {
    if (take("(")) {
      return read_group(depth + 1);
    }
    if (take("^")) {
      return {Kind::kStart};
    }
    if (take("$")) {
      return {Kind::kEnd};
    }
    if (take(".")) {
      return character(~CodePoints({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}));
    }
    if (take("[")) {
      return character(read_class());
    }
    if (take("*") || take("+") || take("?") || read_bounds()) {
      throw Unsupported();
    }
    return character(read_member());
  }

  Regex read_group(int depth) {
    const bool looks_behind = rest_.starts_with("?<=") || rest_.starts_with("?<!");
    if (!looks_behind && (take("?<") || take("?P<"))) {
      while (take_character() != '>') {
      }
    } else {
      take("?:");  // Any other '?' is refused as an atom.
    }
    if (depth > kDeepestGroups) {
      throw Unsupported();
    }
    Regex group = read_choice(depth);
    take_character();
    return group;
  }

  CodePoints read_class() {
    const bool negated = take("^");
    Ranges ranges;
    while (!take("]")) {
      const CodePoints first = read_member();
      if (is_one_character(first) && !rest_.starts_with("-]") && take("-")) {
        const CodePoints last = read_member();
        if (!is_one_character(last) || last < first) {
          throw Unsupported();
        }
        ranges.push_back({first.ranges()[0].low, last.ranges()[0].low});
      }
      ranges.insert(ranges.end(), first.ranges().begin(), first.ranges().end());
    }
    const CodePoints points(std::move(ranges));
    return negated ? ~points : points;
  }

  CodePoints read_member() {
    if (!take("\\")) {
      return CodePoints::only(take_character());
    }
    const char32_t escaped = take_character();
    if (escaped >= 0x80 || std::isalnum(static_cast<int>(escaped)) == 0) {
      return CodePoints::only(escaped);
    }
    const auto letter = static_cast<char>(escaped);
    if (const std::optional<CodePoints> points = named_class(letter)) {
      return letter >= 'a' ? *points : ~*points;
    }
    if (letter == 'x' || letter == 'u') {
      return read_hexadecimal(letter == 'x' ? 2 : 4);
    }
    // The control characters 9 to 13.
    const std::size_t control = std::string_view("tnvfr").find(letter);
    if (control == std::string_view::npos) {
      throw Unsupported();
    }
    return CodePoints::only(static_cast<char32_t>('\t' + control));
  }

  CodePoints read_hexadecimal(std::size_t length) {
    std::uint32_t value = 0;
    const char* begin = rest_.data();
    const char* end = begin + std::min(length, rest_.size());
    if (rest_.size() < length || std::from_chars(begin, end, value, 16).ptr != end ||
        CodePoints::only(value).empty()) {
      throw Unsupported();
    }
    rest_.remove_prefix(length);
    return CodePoints::only(value);
  }

  std::optional<std::uint32_t> read_number() {
    std::uint32_t value = Grammar::kUnbounded;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    const auto length = static_cast<std::size_t>(end - rest_.data());
    rest_.remove_prefix(length);
    return length == 0 ? std::nullopt : std::optional(std::min(value, Grammar::kUnbounded - 1));
  }

  // A brace that opens no bounds stands for itself.
  std::optional<std::pair<std::uint32_t, std::uint32_t>> read_bounds() {
    const std::string_view before = rest_;
    if (rest_.starts_with("{,")) {
      throw Unsupported();  // Dialects disagree about it.
    }
    if (const std::optional<std::uint32_t> least = take("{") ? read_number() : std::nullopt) {
      const std::uint32_t most = take(",") ? read_number().value_or(Grammar::kUnbounded) : *least;
      if (take("}")) {
        return std::pair(*least, most);
      }
    }
    rest_ = before;
    return std::nullopt;
  }

  Regex read_quantifier(Regex atom) {
    const auto bounds = take("*")   ? std::pair(0U, Grammar::kUnbounded)
                        : take("+") ? std::pair(1U, Grammar::kUnbounded)
                        : take("?") ? std::pair(0U, 1U)
                                    : read_bounds();
    if (!bounds) {
      return atom;
    }
    if (bounds->first > bounds->second) {
      throw Unsupported();
    }
    take("?");  // Laziness changes where a match ends, not whether there is one.
    Regex repeat{.kind = Kind::kRepeat, .least = bounds->first, .most = bounds->second};
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  std::string_view rest_;
};

bool contains(const Regex& regex, Kind kind) {
  return regex.kind == kind ||
         std::ranges::any_of(regex.parts, [&](const Regex& part) { return contains(part, kind); });
}

// Removes the anchors at one end, and lets any text stand where there is none.
void resolve(Regex& regex, Kind anchor) {
  if (regex.kind == anchor) {
    regex = {};
  } else if (!contains(regex, anchor)) {
    Regex any_text{Kind::kRepeat, {character(CodePoints::all())}, {}, 0, Grammar::kUnbounded};
    Regex padded;
    padded.parts.push_back(std::move(regex));
    padded.parts.insert(anchor == Kind::kStart ? padded.parts.begin() : padded.parts.end(),
                        std::move(any_text));
    regex = std::move(padded);
  } else if (regex.kind == Kind::kChoice) {
    for (Regex& part : regex.parts) {
      resolve(part, anchor);
    }
  } else if (regex.kind == Kind::kSequence) {
    resolve(anchor == Kind::kStart ? regex.parts.front() : regex.parts.back(), anchor);
  }
}

}  // namespace

std::optional<Regex> parse_regex(std::string_view pattern) {
  if (pattern.size() > kLongestPattern) {
    return std::nullopt;
  }
  try {
    Regex regex = RegexParser(pattern).parse();
    resolve(regex, Kind::kStart);
    resolve(regex, Kind::kEnd);
    if (contains(regex, Kind::kStart) || contains(regex, Kind::kEnd)) {
      return std::nullopt;
    }
    return regex;
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

}  // namespace cairn
