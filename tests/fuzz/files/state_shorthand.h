#pragma once

#include <string>
#include <string_view>

// State files in a form that a fuzzer can change. kSealMark stands for the checksum of what comes
// before it, so changes get past the checksums. kRunMark, a byte and a 16-bit count stand for a
// run, so that pages do not draw all changes away from the headers.

namespace cairn::fuzz {

inline constexpr std::string_view kSealMark = "<seal>";
inline constexpr std::string_view kRunMark = "<run>";

// The bytes of the file's pages must be mostly alike.
std::string to_shorthand(std::string_view file);
// It stops at about 1 MiB.
std::string from_shorthand(std::string_view shorthand);

}  // namespace cairn::fuzz
