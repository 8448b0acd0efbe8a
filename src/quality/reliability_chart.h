#pragma once

#include <string>
#include <string_view>

#include "quality/calibration.h"

namespace cairn {

// A self-contained SVG of accuracy against confidence, before and after scaling. `title` may hold
// any bytes.
std::string draw_reliability(std::string_view title, const CalibrationStudy& study);

}  // namespace cairn
