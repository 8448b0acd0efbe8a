#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace cairn {

// What a decision's logits depend on, besides the row itself. An empty field is unknown.
struct DecisionSetup {
  std::string model = {};  // The GGUF's file name, without its folder.
  std::string prompt_version = {};
  std::optional<std::size_t> stabilize_order = {};  // 1 when options are read in one order.

  bool operator==(const DecisionSetup&) const = default;
};

// Calibrated probabilities are softmax(option logits / temperature).
struct Calibration {
  double temperature = 1;
  DecisionSetup fitted_on = {};
  std::size_t rows = 0;  // That the temperature was fitted on. 0 when it was given.

  bool operator==(const Calibration&) const = default;
};

// The `method` in a result's `calibration` field.
inline constexpr const char* kCalibrationMethod = "temperature_scaling";

// The temperatures that a fit can give and a file can hold.
inline constexpr double kLowestTemperature = 0.05;
inline constexpr double kHighestTemperature = 20;

// Throws kIo, kInvalidArgument or kUnsupported, naming the file and the field.
Calibration read_calibration(const std::string& path);

// The text of the file that read_calibration reads.
std::string format_calibration(const Calibration& calibration);

// A warning for each known field in which `used` is not what the calibration was fitted on.
std::vector<std::string> calibration_warnings(const Calibration& calibration,
                                              const DecisionSetup& used);

}  // namespace cairn
