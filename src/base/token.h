#pragma once

#include <cstdint>

namespace cairn {

// An index into a model's vocabulary.
using Token = std::int32_t;

}  // namespace cairn
