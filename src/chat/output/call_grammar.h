#pragma once

#include <string>
#include <vector>

#include "chat/output/output_format.h"

namespace cairn {

struct CallGrammar {
  std::string rules;                    // GBNF; empty when the answer is free.
  std::vector<std::string> unenforced;  // Each a tool's name and a JSON pointer in its schema.
};

// What may follow the reasoning. Throws kInvalidArgument if `choice` asks for a missing tool.
CallGrammar call_grammar(const OutputFormat& format, const ToolChoice& choice);

}  // namespace cairn
