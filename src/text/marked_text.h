#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// A string that knows which of its bytes a chat template wrote and which came from a request.
// Only template text may yield control tokens.
class MarkedText {
 public:
  struct Range {
    std::size_t begin = 0;
    std::size_t end = 0;

    bool operator==(const Range&) const = default;
  };

  MarkedText() = default;
  static MarkedText from_template(std::string text);
  static MarkedText from_request(std::string text);

  const std::string& str() const { return text_; }
  std::size_t size() const { return text_.size(); }
  bool empty() const { return text_.empty(); }

  // The template's bytes: sorted, never empty and never touching.
  const std::vector<Range>& template_ranges() const { return template_ranges_; }

  // Whether every byte in [begin, end) is template text.
  bool is_template(std::size_t begin, std::size_t end) const;
  bool is_template() const { return is_template(0, size()); }

  void append(std::string_view text, bool from_template);
  // `other` must be another object.
  void append(const MarkedText& other) { append(other, 0, other.size()); }
  void append(const MarkedText& other, std::size_t begin, std::size_t end);

  MarkedText slice(std::size_t begin, std::size_t end) const;

 private:
  void mark(std::size_t begin, std::size_t end);
  std::vector<Range>::const_iterator first_range_ending_after(std::size_t position) const;

  std::string text_;
  std::vector<Range> template_ranges_;
};

}  // namespace cairn
