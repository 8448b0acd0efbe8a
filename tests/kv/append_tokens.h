#pragma once

#include <cstddef>
#include <vector>

#include "kv/step.h"

namespace cairn {

inline void append(PagePool& pool, SequenceState& state, std::size_t count) {
  Step step(pool);
  step.add(state, std::vector<Token>(count, 7), Logits::kNone);
  step.commit();
}

}  // namespace cairn
