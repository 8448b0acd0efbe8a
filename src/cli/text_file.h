#pragma once

#include <string>

namespace cairn {

// The text of a file or pipe that a flag names, without a byte order mark and with LF for CRLF.
// Throws kIo or kInvalidArgument.
std::string read_text_file(const std::string& path);

}  // namespace cairn
