#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace cairn {

void abort_on_broken_invariant(const char* invariant, std::source_location where) {
  fmt::print(stderr, "{}:{}: broken invariant: {}\n", where.file_name(), where.line(), invariant);
  std::abort();
}

}  // namespace cairn
