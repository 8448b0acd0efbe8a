#pragma once

#include "text/jinja/syntax.h"

namespace cairn::jinja {

// Runs a parsed template under this thread's Budget, which must exist. When it throws, `line` is
// where the fault lies.
MarkedText interpret(const Block& program, const Dict& variables, int& line);

}  // namespace cairn::jinja
