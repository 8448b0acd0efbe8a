#pragma once

#include <cstddef>
#include <optional>

#include "draft/draft_options.h"
#include "models/drafters/attached_drafter.h"

namespace cairn {

// Drafts with what attach_drafter added to the engine's program. A draft has at most `most_tokens`
// (unset: 3, or a whole block) and ends before a token of less than `least_probability`.
MakeDrafter model_drafter(AttachedDrafter attached, std::optional<std::size_t> most_tokens,
                          double least_probability);

}  // namespace cairn
