#include "base/descriptor.h"

#include <unistd.h>

#include <cerrno>

namespace cairn {

Descriptor::~Descriptor() {
  if (is_open()) {
    const int error = errno;
    close(number_);
    errno = error;
  }
}

}  // namespace cairn
