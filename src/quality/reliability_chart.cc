#include "quality/reliability_chart.h"

#include <fmt/format.h>

#include <cmath>

#include "quality/svg.h"

namespace cairn {
namespace {

using svg::line;
using svg::Place;
using svg::text_at;

constexpr double kSide = 300;
constexpr double kPlotBottom = 390;

constexpr std::string_view kReliabilityStyles = R"(
.before { fill: #d9730d; stroke: #d9730d } .after { fill: #2f81d6; stroke: #2f81d6 }
circle { fill-opacity: 0.7 }
)";

// A square whose axes run from 0 to 1.
struct Panel {
  double left;
  std::string_view style;

  Place place(double confidence, double accuracy) const {
    return {left + confidence * kSide, kPlotBottom - accuracy * kSide};
  }
};

std::string draw_axes(const Panel& panel) {
  std::string body;
  for (int fifth = 0; fifth <= 5; ++fifth) {
    const double tick = fifth / 5.0;
    const Place on_left = panel.place(0, tick);
    const Place on_bottom = panel.place(tick, 0);
    body += line("grid", on_left, panel.place(1, tick));
    body += line("grid", on_bottom, panel.place(tick, 1));
    body += text_at({on_left.x - 8, on_left.y}, "end", fmt::format("{:g}", tick));
    body += text_at({on_bottom.x, kPlotBottom + 14}, "middle", fmt::format("{:g}", tick));
  }
  return body + line("limit", panel.place(0, 0), panel.place(1, 1)) +
         text_at({panel.left + kSide / 2, kPlotBottom + 36}, "middle",
                 "Probability of the top option");
}

std::string draw_panel(const Panel& panel, std::string_view heading, const Assessment& assessment) {
  const Figure& ece = assessment.overall.ece;
  std::string body = draw_axes(panel);
  body += text_at({panel.left, 50}, "start", heading, R"(font-weight="bold")");
  body += text_at({panel.left, 66}, "start",
                  fmt::format("ECE {:.3f} ({:.3f} to {:.3f})", ece.value, ece.low, ece.high));
  for (const ReliabilityBin& bin : assessment.bins) {
    const Place at = panel.place(bin.confidence, bin.accuracy);
    const double share =
        static_cast<double>(bin.rows) / static_cast<double>(assessment.overall.rows);
    const double radius = std::round(2 + 12 * std::sqrt(share));
    // The count goes on the side that the line to the diagonal leaves free, if there is room.
    const bool above = bin.accuracy < 0.1 || bin.accuracy > bin.confidence;
    body += line(panel.style, at, panel.place(bin.confidence, bin.confidence));
    body += svg::circle(panel.style, at, radius);
    body += text_at({at.x, at.y + (above ? -radius - 8 : radius + 8)}, "middle",
                    fmt::format("{}", bin.rows), R"(font-size="10")");
  }
  return body;
}

}  // namespace

std::string draw_reliability(std::string_view title, const CalibrationStudy& study) {
  const std::string after = fmt::format("After: temperature {:.3g}{}", study.temperature,
                                        study.folds.temperatures.empty() ? "" : ", out of fold");
  return svg::page(
      title, kReliabilityStyles,
      draw_panel({80, "before"}, "Before", study.before) +
          draw_panel({435, "after"}, after, study.after) +
          text_at({kSide / 2 - kPlotBottom, 30}, "middle", "Share of right answers",
                  "transform=\"rotate(-90)\"") +
          text_at({80, 458}, "start",
                  "Each dot is a bin, with its number of rows. Below the dashes, the model is too "
                  "sure of itself."));
}

}  // namespace cairn
