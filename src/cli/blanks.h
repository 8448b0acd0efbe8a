#pragma once

#include <string_view>

namespace cairn {

// Without the spaces, tabs and line breaks at either end. No-break spaces count too, since text
// that was copied from a web page brings them.
std::string_view without_blanks(std::string_view text);

}  // namespace cairn
