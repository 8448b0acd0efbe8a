#pragma once

namespace cairn {

// Raise it whenever a state's bytes change for the same model, settings and instruction set: a
// kernel's arithmetic, an encoder, or the arrangement of a page. States on disk then miss instead
// of giving other bits than a cold run. tests/prefix/numerics_test.cc notices most such changes.
inline constexpr int kNumericsVersion = 1;

}  // namespace cairn
