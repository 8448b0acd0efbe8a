#pragma once

#include <string>

namespace cairn {

// The text of a file or pipe that a flag names, as UTF-8 without a byte order mark and with LF for
// CRLF or CR. UTF-16 is known by its mark. Throws kIo or kInvalidArgument.
std::string read_text_file(const std::string& path);

}  // namespace cairn
