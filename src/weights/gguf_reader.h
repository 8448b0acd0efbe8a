#pragma once

#include <vector>

#include "base/mapped_file.h"
#include "weights/metadata.h"
#include "weights/tensor.h"

namespace cairn {

struct GgufContents {
  Metadata metadata;
  std::vector<Tensor> tensors;  // They point into the mapped file.
};

// Parses one GGUF file of version 2 or 3, trusting nothing in it. Throws kBadModel or kUnsupported.
GgufContents read_gguf(const MappedFile& file);

}  // namespace cairn
