#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// A set of Unicode scalar values: it never holds a surrogate.
class CodePoints {
 public:
  static constexpr char32_t kLast = 0x10FFFF;

  struct Range {
    char32_t low;
    char32_t high;

    auto operator<=>(const Range&) const = default;
  };

  CodePoints() = default;
  // The ranges may overlap, be empty or reach beyond Unicode.
  explicit CodePoints(std::vector<Range> ranges);
  static CodePoints only(char32_t point) { return CodePoints({{point, point}}); }
  static CodePoints all() { return CodePoints({{0, kLast}}); }

  // Ascending, with a gap between any two.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t point) const;

  CodePoints operator~() const;
  CodePoints operator&(const CodePoints& other) const;
  auto operator<=>(const CodePoints&) const = default;

 private:
  std::vector<Range> ranges_;
};

// Removes the first character of `text`, which is not empty. Throws kInvalidArgument unless it is
// UTF-8.
char32_t take_code_point(std::string_view& text);
std::u32string code_points_of(std::string_view text);

}  // namespace cairn
