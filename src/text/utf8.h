#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace cairn {

// `bytes` with U+FFFD for each maximal ill-formed part, as the Unicode standard recommends.
std::string repair_utf8(std::string_view bytes);

// The length of the character that `bytes` begins but does not finish at its end: 0 to 3.
std::size_t unfinished_utf8(std::string_view bytes);

}  // namespace cairn
