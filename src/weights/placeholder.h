#pragma once

#include <string_view>

#include "base/mapped_file.h"

namespace cairn {

inline std::string_view text_of(const MappedFile& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

// Throws kBadModel when `file` is what a failed download leaves in place of a model's file: empty,
// a Git LFS pointer or a web page.
void reject_placeholder(const MappedFile& file);

}  // namespace cairn
