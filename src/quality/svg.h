#pragma once

#include <string>
#include <string_view>

// The pieces of Cairn's charts. Texts may hold any bytes; styles and attributes are markup.
namespace cairn::svg {

struct Place {
  double x;
  double y;
};

// A self-contained page of 760 by 480 for light and dark screens, with `title` at its top. It has
// the classes grid and limit, and those that `styles` adds.
std::string page(std::string_view title, std::string_view styles, std::string_view body);

// `at` is the middle of the line's height.
std::string text_at(Place at, std::string_view anchor, std::string_view text,
                    std::string_view attributes = "");
std::string line(std::string_view style, Place from, Place to);
std::string circle(std::string_view style, Place at, double radius);

}  // namespace cairn::svg
