#pragma once

#include <cstddef>
#include <string_view>

#include "support/editable_model.h"

namespace cairn {

inline constexpr std::size_t kCountingCycle = 64;

// Rewrites a generated model so that after token t it says (t + 1) % kCountingCycle.
EditableModel counting_target(const ModelFile& generated);

// A generated_drafter that predicts such a target from its hidden states alone. It ignores the
// tokens that it is given, so every draft is wrong if it gets the state of another position.
EditableModel counting_drafter(std::string_view shape, const ModelFile& target);

}  // namespace cairn
