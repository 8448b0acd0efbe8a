#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace cairn::jinja {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

// Walking characters is slower than copying bytes.
void spend_on_characters(std::size_t bytes) {
  spend(1 + bytes / 16);
}

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool is_cased(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LT;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

Character character_before(std::string_view text, std::size_t end) {
  for (std::size_t size = 2; size <= std::min<std::size_t>(4, end); ++size) {
    if (const Character wide = character_at(text.substr(0, end), end - size); wide.size == size) {
      return wide;
    }
  }
  return character_at(text.substr(0, end), end - 1);
}

bool starts_upper(Casing casing, bool at_start, char32_t previous) {
  switch (casing) {
    case Casing::kLower:
      return false;
    case Casing::kUpper:
      return true;
    case Casing::kCapitalized:
      return at_start;
    case Casing::kTitle:
      return !is_cased(previous);
    case Casing::kJinjaTitle:
      return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != kNotFound;
  }
  return false;
}

List split_at_spaces(const MarkedText& text, Integer limit) {
  List words;
  std::size_t begin = skip_spaces(text.str(), 0);
  spend_on_characters(text.size());
  for (; begin < text.size(); --limit) {
    std::size_t end = limit == 0 ? text.size() : begin;
    while (end < text.size() && !is_space(character_at(text.str(), end).code)) {
      end += character_at(text.str(), end).size;
    }
    words.push_back(substring(text, begin, end));
    begin = skip_spaces(text.str(), end);
  }
  return words;
}

const std::string& checked_separator(const Value& separator) {
  if (separator.str().empty()) {
    reject("cannot split at an empty separator");
  }
  return separator.str();
}

}  // namespace

Character character_at(std::string_view text, std::size_t position) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data()) + position;
  if (*bytes < 0x80) {
    return {*bytes, 1};
  }
  utf8proc_int32_t code = 0;
  const auto size =
      utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size() - position), &code);
  if (size <= 0) {
    return {kReplacement, 1};
  }
  return {static_cast<char32_t>(code), static_cast<std::size_t>(size)};
}

std::size_t count_characters(std::string_view text) {
  spend_on_characters(text.size());
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); at += character_at(text, at).size) {
    ++count;
  }
  return count;
}

std::size_t offset_of_character(std::string_view text, std::size_t index) {
  std::size_t at = 0;
  for (; index > 0 && at < text.size(); --index) {
    at += character_at(text, at).size;
  }
  spend_on_characters(at);
  return at;
}

std::string encode_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(size)};
}

bool is_space(char32_t code) {
  return code == ' ' || code == '\t' || code == 0x1F || is_line_break(code) ||
         (code >= 0x80 && category(code) == UTF8PROC_CATEGORY_ZS);
}

bool is_printable(char32_t code) {
  // The separators and the "other" categories come last, but for the unassigned one.
  return code == ' ' ||
         (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

std::size_t find_text(std::string_view text, std::string_view part, std::size_t from) {
  // Unlike string_view::find, memmem takes linear time.
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const std::size_t position =
      found == nullptr ? kNotFound
                       : static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
  spend_on_bytes(std::min(position, text.size()) - from + part.size());
  return position;
}

std::size_t find_last_text(std::string_view text, std::string_view part) {
  for (std::size_t end = text.size() + 1; end-- > part.size();) {
    if (part.empty() || text[end - 1] == part.back()) {
      spend_on_bytes(part.size());
      if (text.substr(0, end).ends_with(part)) {
        spend_on_characters(text.size() - end);
        return end - part.size();
      }
    }
  }
  spend_on_characters(text.size());
  return kNotFound;
}

std::size_t skip_spaces(std::string_view text, std::size_t from) {
  std::size_t at = from;
  while (at < text.size() && is_space(character_at(text, at).code)) {
    at += character_at(text, at).size;
  }
  spend_on_characters(at - from);
  return at;
}

std::size_t end_without_spaces(std::string_view text) {
  std::size_t end = text.size();
  while (end > 0 && is_space(character_before(text, end).code)) {
    end -= character_before(text, end).size;
  }
  spend_on_characters(text.size() - end);
  return end;
}

Value substring(const MarkedText& text, std::size_t begin, std::size_t end) {
  return Value::string(text.slice(begin, std::max(begin, end)));
}

Value strip(const MarkedText& text, const Value& characters, Side side) {
  const std::string_view all = text.str();
  if (characters.is_none()) {
    return substring(text, side == Side::kRight ? 0 : skip_spaces(all, 0),
                     side == Side::kLeft ? all.size() : end_without_spaces(all));
  }
  const auto listed = [&](std::size_t at, std::size_t size) {
    return find_text(characters.str(), all.substr(at, size)) != kNotFound;
  };
  std::size_t begin = 0;
  std::size_t end = all.size();
  while (side != Side::kRight && begin < end && listed(begin, character_at(all, begin).size)) {
    begin += character_at(all, begin).size;
  }
  while (side != Side::kLeft && begin < end) {
    const std::size_t size = character_before(all, end).size;
    if (!listed(end - size, size)) {
      break;
    }
    end -= size;
  }
  return substring(text, begin, end);
}

List split(const MarkedText& text, const Value& separator, Integer limit) {
  if (separator.is_none()) {
    return split_at_spaces(text, limit);
  }
  const std::string& mark = checked_separator(separator);
  List parts;
  for (std::size_t begin = 0;; --limit) {
    const std::size_t end = limit == 0 ? kNotFound : find_text(text.str(), mark, begin);
    parts.push_back(substring(text, begin, std::min(end, text.size())));
    if (end == kNotFound) {
      return parts;
    }
    begin = end + mark.size();
  }
}

List split_from_right(const MarkedText& text, const Value& separator, Integer limit) {
  List parts;
  std::string_view rest = text.str();
  if (separator.is_none()) {
    spend_on_characters(rest.size());
    for (std::size_t end = end_without_spaces(rest); end > 0; --limit) {
      std::size_t begin = limit == 0 ? 0 : end;
      while (begin > 0 && !is_space(character_before(rest, begin).code)) {
        begin -= character_before(rest, begin).size;
      }
      parts.push_back(substring(text, begin, end));
      end = end_without_spaces(rest.substr(0, begin));
    }
  } else {
    const std::string& mark = checked_separator(separator);
    for (std::size_t found = 0; found != kNotFound; --limit) {
      found = limit == 0 ? kNotFound : find_last_text(rest, mark);
      parts.push_back(substring(text, found == kNotFound ? 0 : found + mark.size(), rest.size()));
      rest = rest.substr(0, found);
    }
  }
  std::reverse(parts.begin(), parts.end());
  return parts;
}

List split_lines(const MarkedText& text, bool keep_ends) {
  const std::string_view all = text.str();
  spend_on_characters(all.size());
  List lines;
  std::size_t begin = 0;
  for (std::size_t at = 0; at < all.size();) {
    const Character character = character_at(all, at);
    const std::size_t next = at + (all.substr(at).starts_with("\r\n") ? 2 : character.size);
    if (is_line_break(character.code)) {
      lines.push_back(substring(text, begin, keep_ends ? next : at));
      begin = next;
    }
    at = next;
  }
  if (begin < all.size()) {
    lines.push_back(substring(text, begin, all.size()));
  }
  return lines;
}

Value replace(const MarkedText& text, std::string_view old, const MarkedText& with, Integer limit) {
  TextBuilder result;
  std::size_t copied = 0;
  for (std::size_t from = 0; limit != 0 && from <= text.size(); --limit) {
    const std::size_t found = find_text(text.str(), old, from);
    if (found == kNotFound) {
      break;
    }
    result.append(text, copied, found);
    result.append(with);
    copied = found + old.size();
    from = copied;
    if (old.empty()) {
      from += found < text.size() ? character_at(text.str(), found).size : 1;
    }
  }
  result.append(text, copied, text.size());
  return result.finish();
}

Value change_case(const MarkedText& text, Casing casing) {
  TextBuilder result;
  char32_t previous = ' ';
  for (std::size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.str(), at);
    const bool upper = starts_upper(casing, at == 0, previous);
    const auto point = static_cast<utf8proc_int32_t>(code);
    const auto changed = upper ? utf8proc_toupper(point) : utf8proc_tolower(point);
    const bool from_template = text.is_template(at, at + size);
    if (upper && code == U'ß') {
      result.append(casing == Casing::kUpper || casing == Casing::kJinjaTitle ? "SS" : "Ss",
                    from_template);
    } else if (changed == point) {
      result.append(text, at, at + size);
    } else {
      result.append(encode_utf8(static_cast<char32_t>(changed)), from_template);
    }
    previous = code;
    at += size;
  }
  return result.finish();
}

Value escape_html(const Value& value) {
  if (value.is_markup()) {
    return value;
  }
  static constexpr std::array<std::array<std::string_view, 2>, 5> kEntities = {
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}};
  Value result = value;
  for (const auto& [special, entity] : kEntities) {
    result = replace(result.text(), special, MarkedText::from_request(std::string(entity)), -1);
  }
  return result.with_markup(true);
}

}  // namespace cairn::jinja
