#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace cairn::jinja {

// When it throws, `line` is where the fault lies.
Block parse(std::string_view source, int& line);

}  // namespace cairn::jinja
