#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "kv/cache_layout.h"
#include "program/ops.h"

namespace cairn {

// A model as a list of coarse ops, recorded once at load. It knows nothing of pages, masks or
// devices. It points into a ModelFile, which must outlive it.
struct Program {
  std::string architecture;
  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t vocabulary_size = 0;
  std::size_t trained_context = 0;

  std::vector<Op> ops;
  std::vector<std::size_t> widths;  // Of each Value.
  std::vector<Rope> ropes;
  Value logits;
  StateShape state;
};

}  // namespace cairn
