#pragma once

#include "fuzz/target.h"

namespace cairn::fuzz {

Target gguf_target();
Target safetensors_target();
Target state_target();
Target base_file_target();

}  // namespace cairn::fuzz
