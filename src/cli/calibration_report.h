#pragma once

#include <string>
#include <vector>

#include "quality/calibration.h"

namespace cairn {

// Tables for the terminal.
std::string format_study(const CalibrationStudy& study);

// JSON. The figures that SemIf also reports have its names, which scripts read.
std::string format_report(const CalibrationStudy& study, const std::string& gold_name,
                          const std::string& predictions_name);

// The reasons not to trust the study's temperature or figures.
std::vector<std::string> study_warnings(const CalibrationStudy& study);

}  // namespace cairn
