#include "fuzz/files/file_targets.h"

namespace cairn::fuzz {

std::vector<Target> file_targets() {
  return {gguf_target(), safetensors_target(), state_target(), base_file_target()};
}

}  // namespace cairn::fuzz
