#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cairn::jinja {

struct Lexeme {
  enum class Kind {
    kText,
    kOutputBegin,
    kTagBegin,
    kClose,  // Of an output or a tag.
    kName,
    kString,
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Kind kind;
  std::string text;  // A string's escapes are decoded, and a number's underscores are gone.
  int line;
};

// Drops comments and the white space that trim_blocks, lstrip_blocks and dashes remove. The last
// lexeme is kEnd. When it throws, `line` is where the fault lies.
std::vector<Lexeme> lex(std::string_view source, int& line);

}  // namespace cairn::jinja
