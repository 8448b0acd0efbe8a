#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Lexeme::Kind;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_name_part(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Jinja2 reads every line ending as \n and drops the last one.
std::string normalise(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) {
    source.remove_prefix(3);
  }
  std::string result;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) {
      result += source[at] == '\r' ? '\n' : source[at];
    }
  }
  if (result.ends_with('\n')) {
    result.pop_back();
  }
  return result;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Lexeme> run() {
    while (at_ < source_.size()) {
      const std::size_t open = next_opening();
      read_text(open);
      if (open < source_.size()) {
        read_markup();
      }
    }
    emit(Kind::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  char char_at(std::size_t position) const {
    return position < source_.size() ? source_[position] : '\0';
  }
  bool has_at(std::size_t position, std::string_view text) const {
    return position <= source_.size() && source_.substr(position).starts_with(text);
  }
  // Where the inside of the markup that opens at `open` starts.
  std::size_t inside(std::size_t open) const {
    return open + (char_at(open + 2) == '-' || char_at(open + 2) == '+' ? 3 : 2);
  }

  void move_to(std::size_t position) {
    line_ += static_cast<int>(std::ranges::count(source_.substr(at_, position - at_), '\n'));
    at_ = position;
  }
  void emit(Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  std::size_t next_opening() const {
    std::size_t open = source_.find('{', at_);
    while (open != kNotFound && std::string_view("{%#").find(char_at(open + 1)) == kNotFound) {
      open = source_.find('{', open + 1);
    }
    return std::min(open, source_.size());
  }

  // Emits the text up to the markup at `open`, less the white space that the markup removes.
  void read_text(std::size_t open) {
    std::string_view text = source_.substr(at_, open - at_);
    const char sign = char_at(open + 2);
    if (sign == '-') {
      text = text.substr(0, end_without_spaces(text));
    } else if (open < source_.size() && sign != '+' && char_at(open + 1) != '{') {
      const std::size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_spaces(text, last_line) == text.size()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) {
      emit(Kind::kText, text);
    }
    move_to(open);
  }

  // If `closing` is at `position`, perhaps after a sign: where the text after it resumes.
  std::optional<std::size_t> after_closing(std::size_t position, std::string_view closing) const {
    const bool trims = closing != "}}";
    if (has_at(position, closing)) {
      return position + (trims && char_at(position + 2) == '\n' ? 3 : 2);
    }
    if (has_at(position + 1, closing) && char_at(position) == '-') {
      return skip_spaces(source_, position + 3);
    }
    if (has_at(position + 1, closing) && char_at(position) == '+' && trims) {
      return position + 3;
    }
    return std::nullopt;
  }

  // If the tag at `open` holds only `word`: where its closing starts.
  std::optional<std::size_t> closing_of_bare_tag(std::size_t open, std::string_view word) const {
    const std::size_t start = skip_spaces(source_, inside(open));
    if (!has_at(start, word)) {
      return std::nullopt;
    }
    const std::size_t closing = skip_spaces(source_, start + word.size());
    return after_closing(closing, "%}") ? std::optional(closing) : std::nullopt;
  }

  void read_markup() {
    const char type = source_[at_ + 1];
    if (type == '#') {
      skip_comment();
    } else if (type == '{') {
      read_code(Kind::kOutputBegin, "}}");
    } else if (const auto closing = closing_of_bare_tag(at_, "raw")) {
      read_raw(*closing);
    } else {
      read_code(Kind::kTagBegin, "%}");
    }
  }

  void skip_comment() {
    for (std::size_t position = inside(at_); position < source_.size(); ++position) {
      if (const auto next = after_closing(position, "#}")) {
        move_to(*next);
        return;
      }
    }
    reject("a comment is never closed");
  }

  void read_raw(std::size_t closing) {
    // Unlike other tags, this one keeps the line break after it.
    move_to(has_at(closing, "%}") ? closing + 2 : *after_closing(closing, "%}"));
    for (std::size_t open = source_.find("{%", at_); open != kNotFound;
         open = source_.find("{%", open + 1)) {
      if (const auto end = closing_of_bare_tag(open, "endraw")) {
        read_text(open);
        move_to(*after_closing(*end, "%}"));
        return;
      }
    }
    reject("'raw' has no 'endraw'");
  }

  void read_code(Kind begin, std::string_view closing) {
    emit(begin, source_.substr(at_, 2));
    const int first_line = line_;
    move_to(inside(at_));
    for (int open_braces = 0;;) {
      move_to(skip_spaces(source_, at_));
      if (at_ == source_.size()) {
        line_ = first_line;
        reject("'{}' is missing", closing);
      }
      if (const auto next = open_braces > 0 ? std::nullopt : after_closing(at_, closing)) {
        emit(Kind::kClose, closing);
        move_to(*next);
        return;
      }
      const char first = source_[at_];
      open_braces += (first == '{' ? 1 : 0) - (first == '}' ? 1 : 0);
      if (first == '"' || first == '\'') {
        read_string();
      } else if (is_digit(first)) {
        read_number();
      } else if (is_name_part(first)) {
        take(Kind::kName, end_of_name());
      } else {
        read_symbol();
      }
    }
  }

  void take(Kind kind, std::size_t end) {
    emit(kind, source_.substr(at_, end - at_));
    move_to(end);
  }

  std::size_t end_of_name() const {
    std::size_t end = at_;
    while (is_name_part(char_at(end))) {
      ++end;
    }
    return end;
  }

  std::size_t end_of_digits(std::size_t position) const {
    while (is_digit(char_at(position)) ||
           (char_at(position) == '_' && is_digit(char_at(position + 1)))) {
      ++position;
    }
    return position;
  }

  void read_number() {
    const std::size_t whole_end = end_of_digits(at_);
    std::size_t end = whole_end;
    // In `rows.0.1` the digits are indices.
    if (source_[at_ - 1] != '.') {
      if (char_at(end) == '.' && is_digit(char_at(end + 1))) {
        end = end_of_digits(end + 1);
      }
      const std::size_t digits = end + (char_at(end + 1) == '-' || char_at(end + 1) == '+' ? 2 : 1);
      if ((char_at(end) == 'e' || char_at(end) == 'E') && is_digit(char_at(digits))) {
        end = end_of_digits(digits);
      }
    }
    take(end == whole_end ? Kind::kInteger : Kind::kFloat, end);
    std::erase(lexemes_.back().text, '_');
  }

  void read_symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has_at(at_, pair)) {
        take(Kind::kSymbol, at_ + 2);
        return;
      }
    }
    if (std::string_view("+-*/%~()[]{}<>=.:|,").find(source_[at_]) == kNotFound) {
      reject("unexpected character {:?}", source_.substr(at_, character_at(source_, at_).size));
    }
    take(Kind::kSymbol, at_ + 1);
  }

  void read_string() {
    std::string text;
    std::size_t position = at_ + 1;
    while (char_at(position) != source_[at_]) {
      if (position >= source_.size()) {
        reject("a string is never closed");
      }
      if (source_[position] == '\\') {
        position = read_escape(position + 1, text);
      } else {
        text += source_[position++];
      }
    }
    emit(Kind::kString, text);
    move_to(position + 1);
  }

  // Decodes what follows a backslash at `position`, and returns where it ends.
  std::size_t read_escape(std::size_t position, std::string& text) const {
    const char letter = char_at(position);
    if (const std::size_t simple = std::string_view("nrtabfv\\'\"").find(letter);
        simple != kNotFound) {
      text += "\n\r\t\a\b\f\v\\'\""[simple];
      return position + 1;
    }
    if (letter == '\n') {
      return position + 1;
    }
    const std::size_t hex_kind = std::string_view("xuU").find(letter);
    const bool octal = letter >= '0' && letter <= '7';
    if (hex_kind == kNotFound && !octal) {
      text += '\\';
      return position;
    }
    const std::size_t width = octal ? 3 : std::size_t{2} << hex_kind;
    const std::size_t start = position + (octal ? 0 : 1);
    const std::string_view digits = source_.substr(start, width);
    std::uint32_t code = 0;
    const char* end = std::from_chars(std::to_address(digits.begin()),
                                      std::to_address(digits.end()), code, octal ? 8 : 16)
                          .ptr;
    const auto count = static_cast<std::size_t>(end - digits.data());
    if ((!octal && count != width) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      reject("a \\{} escape names no character", letter);
    }
    text += encode_utf8(code);
    return start + count;
  }

  std::string_view source_;
  std::size_t at_ = 0;
  int& line_;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, int& line) {
  line = 1;
  const std::string normalised = normalise(source);
  return Lexer(normalised, line).run();
}

}  // namespace cairn::jinja
