#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// The place in a conversation that some text stands for.
struct Origin {
  static constexpr std::int32_t kTools = -1;  // As a message.
  static constexpr std::int32_t kField = -1;  // As a part: any string other than the content.
  static constexpr std::int32_t kFrame = -2;  // As a part: what a template writes around those.

  std::int32_t message = 0;
  std::int32_t part = kField;

  bool operator==(const Origin&) const = default;
};

// A string that knows which of its bytes a chat template wrote and which came from a request.
// Only template text may yield control tokens. Bytes of either kind may also have an origin.
class MarkedText {
 public:
  struct Range {
    std::size_t begin = 0;
    std::size_t end = 0;

    bool operator==(const Range&) const = default;
  };

  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
    Origin origin;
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

  // The bytes that have an origin: sorted and never empty.
  const std::vector<Span>& spans() const { return spans_; }
  // Gives `origin` to the bytes from `begin` on that have none yet.
  void attribute(std::size_t begin, Origin origin);

  void append(std::string_view text, bool from_template);
  // `other` must be another object.
  void append(const MarkedText& other) { append(other, 0, other.size()); }
  void append(const MarkedText& other, std::size_t begin, std::size_t end);

  MarkedText slice(std::size_t begin, std::size_t end) const;

 private:
  void mark(std::size_t begin, std::size_t end);
  void add_span(const Span& span);
  std::vector<Range>::const_iterator first_range_ending_after(std::size_t position) const;

  std::string text_;
  std::vector<Range> template_ranges_;
  std::vector<Span> spans_;
};

}  // namespace cairn
