#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/token.h"
#include "chat/output/output_format.h"

namespace cairn {

struct CallGrammar {
  std::string rules;                    // GBNF; empty when the answer is free.
  std::vector<std::string> unenforced;  // Each a tool's name and a JSON pointer in its schema.
};

// The control tokens in a form's tags, by spelling. A grammar's text alone would refuse them.
using TagTokens = std::map<std::string, Token, std::less<>>;

// What may follow the reasoning. Throws kInvalidArgument if `choice` asks for a missing tool, if
// the form cannot spell a tool's name, or if the schemas are too large together.
CallGrammar call_grammar(const OutputFormat& format, const ToolChoice& choice,
                         const TagTokens& tokens = {});

}  // namespace cairn
