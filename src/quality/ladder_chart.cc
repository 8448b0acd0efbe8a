#include "quality/ladder_chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "quality/svg.h"

namespace cairn {
namespace {

using svg::circle;
using svg::line;
using svg::Place;
using svg::text_at;

constexpr double kLeft = 80;
constexpr double kRight = 730;
constexpr double kTop = 70;
constexpr double kBottom = 420;
// A logarithmic axis has no place for 0, so smaller figures are drawn here.
constexpr double kLeastDivergence = 1e-7;

constexpr std::string_view kStyles = R"(
.ladder { fill: none; stroke: #2f81d6; stroke-width: 2 } .uniform { fill: #2f81d6 }
.mixed { fill: #d9730d } .chosen { fill: none; stroke: #1f2328; stroke-width: 1.5 }
.leader { stroke: #8c959f }
@media (prefers-color-scheme: dark) { .chosen { stroke: #e6edf3 } }
)";
constexpr std::string_view kLadderTag = R"(<polyline class="ladder")";

std::string marker(bool uniform, Place at) {
  return uniform ? circle("uniform", at, 4.5)
                 : fmt::format("<path class=\"mixed\" d=\"M{:.1f} {:.1f}l5 5-5 5-5-5z\"/>\n", at.x,
                               at.y - 5);
}

double decades(double divergence) {
  return std::log10(std::max(divergence, kLeastDivergence));
}

// Whole decades, and whole tens of percent with room for labels.
class Axes {
 public:
  Axes(const std::vector<LadderPoint>& points, double limit) {
    double lowest = decades(limit);
    double highest = lowest;
    for (const LadderPoint& point : points) {
      lowest = std::min(lowest, decades(point.divergence));
      highest = std::max(highest, decades(point.divergence));
    }
    bottom_ = static_cast<int>(std::floor(lowest - 0.1));
    top_ = static_cast<int>(std::ceil(highest + 0.1));
    if (!points.empty()) {
      const double room = (points.back().percent_of_f16 - points.front().percent_of_f16) / 6 + 2;
      left_ = std::max(0, static_cast<int>((points.front().percent_of_f16 - room) / 10) * 10);
      right_ = static_cast<int>(std::ceil((points.back().percent_of_f16 + room) / 10)) * 10;
    }
  }

  double x(double percent) const {
    return std::lerp(kLeft, kRight, (percent - left_) / (right_ - left_));
  }
  double y(double divergence) const {
    return std::lerp(kBottom, kTop, (decades(divergence) - bottom_) / (top_ - bottom_));
  }
  Place place(const LadderPoint& point) const {
    return {x(point.percent_of_f16), y(point.divergence)};
  }

  std::string draw() const {
    std::string svg;
    for (int decade = bottom_; decade <= top_; ++decade) {
      const double height =
          std::lerp(kBottom, kTop, static_cast<double>(decade - bottom_) / (top_ - bottom_));
      svg += line("grid", {kLeft, height}, {kRight, height});
      svg += text_at({kLeft - 8, height}, "end", fmt::format("{:g}", std::pow(10.0, decade)));
    }
    for (int percent = left_; percent <= right_; percent += right_ - left_ > 40 ? 10 : 5) {
      svg += line("grid", {x(percent), kTop}, {x(percent), kBottom});
      svg += text_at({x(percent), kBottom + 14}, "middle", fmt::format("{}%", percent));
    }
    return svg +
           text_at({(kLeft + kRight) / 2, kBottom + 38}, "middle", "Bytes a token, of F16's") +
           text_at({-(kTop + kBottom) / 2, 16}, "middle", "Mean KL divergence from F16",
                   "transform=\"rotate(-90)\"");
  }

 private:
  int bottom_ = 0;
  int top_ = 0;
  int left_ = 0;
  int right_ = 100;
};

// Uniform settings are labelled up and to the right, and the others down and to the left, where
// the line is not. A label moves on until it is clear of the limit and of those before it.
std::string draw_labels(const Axes& axes, std::vector<LadderPoint> points, double limit) {
  constexpr Place kLabelSize = {90, 14};
  std::ranges::stable_sort(points, std::greater(), &LadderPoint::divergence);
  std::string svg;
  std::vector<Place> centres;
  for (const LadderPoint& point : points) {
    const Place from = axes.place(point);
    const double side = point.uniform ? 1 : -1;
    Place at = {from.x + side * (point.uniform ? 10 : 28), from.y - side * 12};
    const auto centre = [&] { return Place{at.x + side * kLabelSize.x / 2, at.y}; };
    while (std::abs(at.y - axes.y(limit)) < kLabelSize.y / 2 + 2 ||
           std::ranges::any_of(centres, [&](Place other) {
             return std::abs(other.x - centre().x) < kLabelSize.x &&
                    std::abs(other.y - at.y) < kLabelSize.y;
           })) {
      at.y -= side * 2;
    }
    centres.push_back(centre());
    svg += line("leader", from, at);
    svg += text_at({at.x + side * 3, at.y}, point.uniform ? "start" : "end", point.label,
                   point.chosen ? "font-weight=\"bold\"" : "");
  }
  return svg;
}

std::string draw_legend() {
  constexpr double kRow = 50;
  return marker(true, {kLeft + 5, kRow}) + text_at({kLeft + 16, kRow}, "start", "one width") +
         marker(false, {kLeft + 110, kRow}) +
         text_at({kLeft + 121, kRow}, "start", "widths by layer") +
         circle("chosen", {kLeft + 245, kRow}, 8) + text_at({kLeft + 259, kRow}, "start", "saved");
}

}  // namespace

std::string draw_ladder(const std::string& title, const std::vector<LadderPoint>& points,
                        double limit) {
  const Axes axes(points, limit);
  std::string ladder;
  std::string markers;
  for (const LadderPoint& point : points) {
    const Place at = axes.place(point);
    if (point.uniform) {
      ladder += fmt::format("{:.1f},{:.1f} ", at.x, at.y);
    }
    markers += marker(point.uniform, at) + (point.chosen ? circle("chosen", at, 8) : "");
  }
  std::string body = draw_legend() + axes.draw();
  body += line("limit", {kLeft, axes.y(limit)}, {kRight, axes.y(limit)});
  body += text_at({kRight - 4, axes.y(limit) - 10}, "end", fmt::format("limit {:g}", limit));
  body += fmt::format("{} points=\"{}\"/>\n", kLadderTag, ladder);
  return svg::page(title, kStyles, body + draw_labels(axes, points, limit) + markers);
}

bool is_ladder_chart(std::string_view text) {
  return text.starts_with("<svg ") && text.find(kLadderTag) != std::string_view::npos;
}

}  // namespace cairn
