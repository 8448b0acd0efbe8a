#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cairn {

struct LadderPoint {
  std::string label;
  double percent_of_f16 = 0;
  double divergence = 0;
  bool uniform = false;  // These are joined by a line.
  bool chosen = false;
};

// A self-contained SVG of divergence, on a logarithmic axis, against size. `points` ascend in size,
// and `limit` is above 0. The texts may hold any bytes.
std::string draw_ladder(const std::string& title, const std::vector<LadderPoint>& points,
                        double limit);

// Whether `text` is a chart from draw_ladder.
bool is_ladder_chart(std::string_view text);

}  // namespace cairn
