#pragma once

#include "base/mapped_file.h"

namespace cairn {

// Throws kBadModel when `file` is what a failed download leaves in place of a model's file: empty,
// a Git LFS pointer or a web page.
void reject_placeholder(const MappedFile& file);

}  // namespace cairn
