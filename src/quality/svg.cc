#include "quality/svg.h"

#include <fmt/format.h>

#include "text/utf8.h"

namespace cairn::svg {
namespace {

constexpr std::string_view kOpening =
    R"(<svg xmlns="http://www.w3.org/2000/svg" width="760" height="480" viewBox="0 0 760 480"
  role="img" font-family="sans-serif" font-size="12">
<style>
.page { fill: #ffffff } text { fill: #1f2328 } .grid { stroke: #d8dee4 }
.limit { stroke: #8c959f; stroke-dasharray: 6 4; stroke-width: 1.5 }
@media (prefers-color-scheme: dark) {
  .page { fill: #14181d } text { fill: #e6edf3 } .grid { stroke: #30363d }
})";

std::string escape(std::string_view bytes) {
  std::string text;
  for (const char byte : repair_utf8(bytes)) {
    if (byte == '&' || byte == '<' || byte == '>') {
      text += fmt::format("&#{};", int{byte});
    } else {
      // XML has no way to write control characters.
      text += static_cast<unsigned char>(byte) < ' ' ? ' ' : byte;
    }
  }
  // Nor has it U+FFFE and U+FFFF, which become U+FFFD.
  for (const char* noncharacter : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}) {
    for (std::size_t at = 0; (at = text.find(noncharacter, at)) != std::string::npos;) {
      text[at + 2] = '\xBD';
    }
  }
  return text;
}

}  // namespace

std::string page(std::string_view title, std::string_view styles, std::string_view body) {
  return fmt::format(
      "{}{}</style>\n<rect class=\"page\" width=\"760\" height=\"480\"/>\n"
      "<title>{}</title>\n{}{}</svg>\n",
      kOpening, styles, escape(title),
      text_at({80, 22}, "start", title, R"(font-size="15" font-weight="bold")"), body);
}

std::string text_at(Place at, std::string_view anchor, std::string_view text,
                    std::string_view attributes) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" {}>{}</text>\n", at.x,
                     at.y + 4, anchor, attributes, escape(text));
}

std::string line(std::string_view style, Place from, Place to) {
  return fmt::format("<path class=\"{}\" d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\"/>\n", style, from.x,
                     from.y, to.x, to.y);
}

std::string circle(std::string_view style, Place at, double radius) {
  return fmt::format("<circle class=\"{}\" cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\"/>\n", style, at.x,
                     at.y, radius);
}

}  // namespace cairn::svg
