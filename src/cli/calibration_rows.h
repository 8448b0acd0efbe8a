#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "quality/calibration.h"
#include "quality/calibration_file.h"

// The JSON Lines files that `cairn calibrate` reads and writes. A bad row throws kInvalidArgument,
// naming its file, line and field.
namespace cairn {

struct Prediction {
  std::size_t line = 0;
  std::string text;  // The whole row.
  std::string id;
  std::vector<std::string> option_ids;
  std::vector<double> logits;
  DecisionSetup setup;
};

struct Predictions {
  std::string path;
  std::vector<Prediction> rows;  // At least one, and their ids differ.
};

Predictions read_predictions(const std::string& path);

// What made the predictions. Throws when they come from several models or prompts.
DecisionSetup common_setup(const Predictions& predictions);

// The rows that have both a label and a prediction, of which there must be one. It logs the others.
std::vector<LabelledDecision> label_predictions(const std::string& gold_path,
                                                const Predictions& predictions);

// The rows again, with the probabilities of their raw logits at `temperature`.
std::string format_calibrated(const Predictions& predictions, double temperature);

}  // namespace cairn
