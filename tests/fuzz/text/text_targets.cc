#include "fuzz/target.h"

namespace cairn::fuzz {

std::vector<Target> text_targets() {
  return {};
}

}  // namespace cairn::fuzz
