#pragma once

#include "cli/draft_settings.h"
#include "cli/flags.h"
#include "cli/model_flags.h"

namespace cairn {

// Adds the --spec-* flags, after add_model_flags for `model`, and turns the default drafters on.
void add_draft_flags(Flags& flags, DraftSettings& settings, ModelOptions& model);

}  // namespace cairn
