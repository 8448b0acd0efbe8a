#pragma once

#include <string_view>

namespace cairn {

// Throws kInvalidArgument for GBNF on which libllama would exhaust the memory or the stack. Other
// mistakes are left to its parser.
void check_grammar(std::string_view grammar);

}  // namespace cairn
