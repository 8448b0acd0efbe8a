#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

// Python's string operations on marked UTF-8. Every byte of a result keeps the mark of the byte
// that it came from. A byte that is not valid UTF-8 counts as one character.
namespace cairn::jinja {

inline constexpr std::size_t kNotFound = std::string_view::npos;

struct Character {
  char32_t code = 0;
  std::size_t size = 0;
};

Character character_at(std::string_view text, std::size_t position);
std::size_t count_characters(std::string_view text);
// The size of `text` if it has no more than `index` characters.
std::size_t offset_of_character(std::string_view text, std::size_t index);
std::string encode_utf8(char32_t code);
bool is_space(char32_t code);
bool is_printable(char32_t code);

// Byte offsets, or kNotFound.
std::size_t find_text(std::string_view text, std::string_view part, std::size_t from = 0);
std::size_t find_last_text(std::string_view text, std::string_view part);

// The first byte at or after `from` that is no white space, and the end of the last such byte.
std::size_t skip_spaces(std::string_view text, std::size_t from);
std::size_t end_without_spaces(std::string_view text);

Value substring(const MarkedText& text, std::size_t begin, std::size_t end);

enum class Side { kLeft, kRight, kBoth };
// `characters` is a string, or none for white space.
Value strip(const MarkedText& text, const Value& characters, Side side);

// `separator` is a string, or none for runs of white space. A negative `limit` is no limit.
List split(const MarkedText& text, const Value& separator, Integer limit);
List split_from_right(const MarkedText& text, const Value& separator, Integer limit);
List split_lines(const MarkedText& text, bool keep_ends);
Value replace(const MarkedText& text, std::string_view old, const MarkedText& with, Integer limit);

enum class Casing {
  kLower,
  kUpper,
  kCapitalized,
  kTitle,       // str.title: a word starts after anything but a letter.
  kJinjaTitle,  // The title filter: a word starts after a blank, dash or opening bracket.
};
Value change_case(const MarkedText& text, Casing casing);

// Markup for the string `value`.
Value escape_html(const Value& value);

}  // namespace cairn::jinja
