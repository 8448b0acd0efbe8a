#pragma once

#include <cstddef>
#include <optional>

#include "chat/decisions/decision_prompt.h"
#include "quality/calibration_file.h"

namespace cairn {

// What a user chooses for all decisions of a run.
struct DecisionSettings {
  DecisionPrompt prompt;
  std::size_t orders = 1;  // How many orders of the options are averaged.
  std::optional<Calibration> calibration;

  double temperature() const { return calibration ? calibration->temperature : 1; }
};

}  // namespace cairn
