#include "base/error.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace cairn {

std::string last_system_error() {
  return std::generic_category().message(errno);
}

void abort_on_broken_invariant(const char* invariant, std::source_location where) {
  fmt::print(stderr, "{}:{}: broken invariant: {}\n", where.file_name(), where.line(), invariant);
  std::abort();
}

}  // namespace cairn
