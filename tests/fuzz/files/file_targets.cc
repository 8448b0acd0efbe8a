#include "fuzz/target.h"

namespace cairn::fuzz {

std::vector<Target> file_targets() {
  return {};
}

}  // namespace cairn::fuzz
