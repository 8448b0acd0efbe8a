#include "base/process.h"

#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <cstdlib>

#include "base/arithmetic.h"

namespace cairn {

int process_id() {
  return getpid();
}

void set_default_variable(const char* name, const char* value) {
  setenv(name, value, 0);
}

bool lock_current_mappings() {
  return mlockall(MCL_CURRENT | MCL_ONFAULT) == 0;
}

void share_heaps() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 2);
#endif
}

void keep_heaps_small() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 4 * kMiB);
#endif
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace cairn
