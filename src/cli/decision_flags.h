#pragma once

#include <string>

#include "chat/decisions/decision_settings.h"
#include "cli/flags.h"

namespace cairn {

// --calibration, --stabilize-order and --decision-prompt, which `serve` and `decide` share.
void add_decision_flags(Flags& flags, DecisionSettings& settings);

// Logs each way in which the calibration was fitted on something else. `model` is a file name.
void warn_of_foreign_calibration(const DecisionSettings& settings, const std::string& model);

}  // namespace cairn
