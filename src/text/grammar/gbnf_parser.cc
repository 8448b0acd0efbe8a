// Reads GBNF, the grammar notation of llama.cpp.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>
#include <utility>

#include "base/error.h"
#include "text/grammar/grammar.h"
#include "text/grammar/grammar_builder.h"
#include "text/tokenizer.h"

namespace cairn {
namespace {

using Piece = GrammarBuilder::Piece;

constexpr std::size_t kDeepestGrammarGroups = 2048;
constexpr std::size_t kLongestTokenText = 256;

bool is_name_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '-';
}

class GbnfParser {
 public:
  GbnfParser(std::string_view text, const Tokenizer& tokenizer)
      : text_(text), rest_(text), tokenizer_(&tokenizer) {}

  Grammar parse() && {
    take("\xEF\xBB\xBF");
    for (skip_space(true); !rest_.empty(); skip_space(true)) {
      read_rule();
    }
    return std::move(builder_).finish();
  }

 private:
  [[noreturn]] void fail_here(std::string_view complaint) const {
    const std::string_view read = text_.substr(0, text_.size() - rest_.size());
    fail(ErrorCode::kInvalidArgument, "the grammar is not valid GBNF: line {} {}",
         std::ranges::count(read, '\n') + 1, complaint);
  }

  bool take(std::string_view start) {
    const bool found = rest_.starts_with(start);
    rest_.remove_prefix(found ? start.size() : 0);
    return found;
  }

  std::string_view take_first(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void expect(std::string_view start) {
    if (!take(start)) {
      fail_here(fmt::format("needs '{}'", start));
    }
  }

  void skip_space(bool across_lines) {
    const char* blanks = across_lines ? " \t\r\n" : " \t";
    while (take_first(rest_.find_first_not_of(blanks)), rest_.starts_with('#')) {
      take_first(rest_.find_first_of("\r\n"));
    }
  }

  // A line break ends a rule, except inside brackets.
  void skip_space() { skip_space(depth_ > 0); }

  std::string_view take_name() {
    const auto length = std::ranges::find_if_not(rest_, is_name_character) - rest_.begin();
    return take_first(static_cast<std::size_t>(length));
  }

  void read_rule() {
    rule_ = take_name();
    if (rule_.empty()) {
      fail_here("needs a rule's name, made of letters, digits and '-'");
    }
    skip_space();
    expect("::=");
    builder_.define(rule_, read_alternatives());
    if (!rest_.empty() && !take("\r") && !take("\n")) {
      fail_here(fmt::format("has an unexpected {:?}", rest_.front()));
    }
  }

  Piece read_alternatives() {
    std::vector<Piece> alternatives;
    do {
      skip_space(true);
      Piece sequence = builder_.nothing();
      while (const std::optional<Piece> item = read_item()) {
        sequence = builder_.sequence(sequence, read_repetitions(*item));
      }
      alternatives.push_back(sequence);
    } while (take("|"));
    return builder_.choice(alternatives);
  }

  std::optional<Piece> read_item() {
    if (take("\"")) {
      return read_literal();
    }
    if (take("[")) {
      return read_class();
    }
    if (take(".")) {
      return builder_.character(CodePoints::all());
    }
    if (rest_.starts_with('<') || rest_.starts_with('!')) {
      const bool negated = take("!");
      return builder_.token(read_token(), negated);
    }
    if (take("(")) {
      if (++depth_ > kDeepestGrammarGroups) {
        fail_here(fmt::format("nests brackets more than {} deep", kDeepestGrammarGroups));
      }
      const Piece group = read_alternatives();
      expect(")");
      --depth_;
      return group;
    }
    const std::string_view name = take_name();
    return name.empty() ? std::nullopt : std::optional(builder_.call(name));
  }

  Piece read_literal() {
    Piece literal = builder_.nothing();
    while (!take("\"")) {
      literal = builder_.sequence(literal, builder_.character(CodePoints::only(read_character())));
    }
    return literal;
  }

  Piece read_class() {
    const bool negated = take("^");
    std::vector<CodePoints::Range> ranges;
    while (!take("]")) {
      const char32_t low = read_character();
      ranges.push_back({low, !rest_.starts_with("-]") && take("-") ? read_character() : low});
    }
    if (ranges.empty()) {
      return builder_.nothing();  // As in llama.cpp.
    }
    const CodePoints points(std::move(ranges));
    return builder_.character(negated ? ~points : points);
  }

  char32_t read_character() {
    if (rest_.empty() || rest_ == "\\") {
      fail_here("ends inside quotes or square brackets");
    }
    if (!take("\\")) {
      return take_code_point(rest_);
    }
    switch (const char letter = take_first(1).front()) {
      case 'x':
        return read_hexadecimal(2);
      case 'u':
        return read_hexadecimal(4);
      case 'U':
        return read_hexadecimal(8);
      case 't':
        return '\t';
      case 'r':
        return '\r';
      case 'n':
        return '\n';
      case '\\':
      case '"':
      case '[':
      case ']':
      case '-':
        return static_cast<char32_t>(letter);
      default:
        fail_here(fmt::format("has an unknown escape, a backslash before {:?}", letter));
    }
  }

  char32_t read_hexadecimal(std::size_t length) {
    const std::string_view digits = take_first(length);
    const char* begin = digits.data();
    const char* end = begin + digits.size();
    std::uint32_t value = 0;
    if (digits.size() < length || std::from_chars(begin, end, value, 16).ptr != end) {
      fail_here(fmt::format("needs {} hexadecimal digits in an escape", length));
    }
    return value;
  }

  // No answer is long enough to tell a larger number from the largest that is counted.
  std::optional<std::uint32_t> read_number() {
    skip_space();
    const std::string_view digits = take_first(rest_.find_first_not_of("0123456789"));
    std::uint32_t value = Grammar::kUnbounded;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    skip_space();
    return digits.empty() ? std::nullopt : std::optional(std::min(value, Grammar::kUnbounded - 1));
  }

  Token read_token() {
    if (take("<[")) {
      const std::optional<std::uint32_t> id = read_number();
      if (!id || *id >= tokenizer_->size()) {
        fail_here(fmt::format("needs an id from 0 to {}", tokenizer_->size() - 1));
      }
      expect("]>");
      return static_cast<Token>(*id);
    }
    const std::size_t last = rest_.substr(0, kLongestTokenText).find('>');
    if (!rest_.starts_with('<') || last == std::string_view::npos) {
      fail_here("needs a reference such as <think> or <[42]>");
    }
    const std::string_view spelling = take_first(last + 1);
    MarkedText marked;
    marked.append(spelling, true);
    const std::vector<Token> tokens = tokenizer_->encode(marked);
    if (tokens.size() != 1) {
      fail_here(fmt::format("names {:?}, which is not one entry of the vocabulary", spelling));
    }
    return tokens.front();
  }

  Piece read_repetitions(Piece item) {
    while (true) {
      skip_space();
      if (take("*")) {
        item = builder_.repeat(item, 0, Grammar::kUnbounded);
      } else if (take("+")) {
        item = builder_.repeat(item, 1, Grammar::kUnbounded);
      } else if (take("?")) {
        item = builder_.repeat(item, 0, 1);
      } else if (take("{")) {
        item = read_bounds(item);
      } else {
        return item;
      }
    }
  }

  Piece read_bounds(Piece item) {
    const std::optional<std::uint32_t> least = read_number();
    if (!least) {
      fail_here("needs a number after '{'");
    }
    const std::uint32_t most = take(",") ? read_number().value_or(Grammar::kUnbounded) : *least;
    expect("}");
    if (most < *least) {
      fail(ErrorCode::kInvalidArgument,
           "the grammar's rule '{}' repeats {{{},{}}} times; put the smaller number first", rule_,
           *least, most);
    }
    return builder_.repeat(item, *least, most);
  }

  std::string_view text_;
  std::string_view rest_;
  const Tokenizer* tokenizer_;
  GrammarBuilder builder_;
  std::string_view rule_;
  std::size_t depth_ = 0;
};

}  // namespace

Grammar parse_gbnf(std::string_view text, const Tokenizer& tokenizer) {
  if (text.size() > kLongestGrammar) {
    fail(ErrorCode::kInvalidArgument, "the grammar is too large; keep it within {} bytes",
         kLongestGrammar);
  }
  return GbnfParser(text, tokenizer).parse();
}

}  // namespace cairn
