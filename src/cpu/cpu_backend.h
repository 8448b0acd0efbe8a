#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "program/backend.h"

namespace cairn {

struct CpuOptions {
  std::size_t threads = 0;      // 0: the physical cores that the process may use.
  std::string instruction_set;  // One of cpu_instruction_sets(), in any case; empty: the best.
  // When set, experts are read from the file as steps need them, and at first this many bytes of
  // them are kept; see ExpertMemory.
  std::optional<std::size_t> expert_bytes = {};
};

// The instruction sets that both this binary and this processor have, the best first.
std::vector<std::string> cpu_instruction_sets();

// The vectorised back end. It repacks the program's weights, which takes a moment. A token's
// logits have the same bits for any step shape and thread count.
std::unique_ptr<Backend> make_cpu_backend(const Program& program, const CpuOptions& options = {});

}  // namespace cairn
