#pragma once

#include <string>

#include "base/text_file.h"

namespace cairn {

// read_text_file without the line break that ends the file, for text that stands in for a flag's
// value. It must hold more than blanks.
std::string read_value_file(const std::string& path);

}  // namespace cairn
