#pragma once

#include <memory>

#include "program/backend.h"

namespace cairn {

// The ops' definitions as plain loops in double precision, on decoded weights and an F16 cache.
// Tests hold the other back ends to it. It cannot continue their sequences, nor they its.
std::unique_ptr<Backend> make_reference_backend(const Program& program);

}  // namespace cairn
