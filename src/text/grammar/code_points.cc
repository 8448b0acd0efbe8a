#include "text/grammar/code_points.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/error.h"

namespace cairn {

CodePoints::CodePoints(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range plane : {Range{0, 0xD7FF}, Range{0xE000, kLast}}) {
    for (const Range range : ranges) {
      const Range part{std::max(range.low, plane.low), std::min(range.high, plane.high)};
      if (part.low > part.high) {
        continue;
      }
      if (!ranges_.empty() && part.low <= ranges_.back().high + 1) {
        ranges_.back().high = std::max(ranges_.back().high, part.high);
      } else {
        ranges_.push_back(part);
      }
    }
  }
}

bool CodePoints::contains(char32_t point) const {
  const auto range = std::ranges::lower_bound(ranges_, point, {}, &Range::high);
  return range != ranges_.end() && range->low <= point;
}

CodePoints CodePoints::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const Range range : ranges_) {
    if (range.low > next) {
      gaps.push_back({next, range.low - 1});
    }
    next = range.high + 1;
  }
  gaps.push_back({next, kLast});
  return CodePoints(std::move(gaps));
}

CodePoints CodePoints::operator&(const CodePoints& other) const {
  CodePoints both;
  auto left = ranges_.begin();
  auto right = other.ranges_.begin();
  while (left != ranges_.end() && right != other.ranges_.end()) {
    const Range overlap{std::max(left->low, right->low), std::min(left->high, right->high)};
    if (overlap.low <= overlap.high) {
      both.ranges_.push_back(overlap);
    }
    ++(left->high < right->high ? left : right);
  }
  return both;
}

char32_t take_code_point(std::string_view& text) {
  utf8proc_int32_t point = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                       static_cast<utf8proc_ssize_t>(text.size()), &point);
  if (length <= 0) {
    fail(ErrorCode::kInvalidArgument, "a grammar or schema is not UTF-8 text; save it as UTF-8");
  }
  text.remove_prefix(static_cast<std::size_t>(length));
  return static_cast<char32_t>(point);
}

std::u32string code_points_of(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    points += take_code_point(text);
  }
  return points;
}

}  // namespace cairn
