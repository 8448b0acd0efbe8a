#pragma once

#include <cstddef>
#include <cstdio>

namespace cairn {

bool is_terminal(std::FILE* stream);

// 80 where it is not known.
std::size_t terminal_columns(std::FILE* stream);

}  // namespace cairn
