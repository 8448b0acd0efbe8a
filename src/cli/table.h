#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace cairn {

// A Markdown table whose columns line up in a terminal. The first row is the heading, and the
// first column is the only one aligned left.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

// Such as "372.7 MiB".
std::string format_mib(std::size_t bytes);

}  // namespace cairn
