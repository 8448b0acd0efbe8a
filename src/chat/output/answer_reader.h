#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "chat/output/call_reader.h"

namespace cairn {

// Splits the text after the reasoning into content and calls. It borrows the format.
class AnswerReader {
 public:
  explicit AnswerReader(const OutputFormat& format, bool calls_after_content = true)
      : format_(&format), calls_after_content_(calls_after_content) {}

  // `text` is whole characters.
  void read(std::string_view text, std::optional<OutputEnd> end, OutputEvents& events);

  // How many bytes it had read at the end of the last content. Only blanks and calls follow.
  std::size_t content_end() const { return content_end_; }

 private:
  bool read_content(Unread& unread, OutputEvents& events);
  void add_content(std::string_view text, const Unread& unread, OutputEvents& events);
  void drop_framing(OutputEvents& events, std::size_t call_start);

  const OutputFormat* format_;
  bool calls_after_content_;
  std::string unread_;
  std::size_t received_ = 0;
  std::size_t content_end_ = 0;
  std::string blanks_;  // They may prove to frame a call.
  std::optional<char> last_content_;
  bool follows_call_ = false;
  bool has_call_ = false;
  std::unique_ptr<CallReader> call_;
};

}  // namespace cairn
