#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "chat/output/answer_reader.h"

namespace cairn {

// Reads the text inside the reasoning tags. Calls in it are only talk, unless they are whole and
// the model ends its turn on them with the reasoning unclosed. So what may be such calls is held
// back until other text, or the end, decides. It borrows the format.
class ReasoningReader {
 public:
  explicit ReasoningReader(const OutputFormat& format) : calls_(format) {}

  // `text` is whole characters.
  void read(std::string_view text, OutputEvents& events);
  // One of these comes last: at the closing tag, or at the end of an output that has none.
  void close(OutputEvents& events);
  void end_unclosed(OutputEnd end, OutputEvents& events);

 private:
  void look_for_calls(std::string_view text, std::optional<OutputEnd> end, OutputEvents& events);
  void release(std::size_t count, OutputEvents& events);

  AnswerReader calls_;
  OutputEvents held_calls_;
  std::string held_;
  std::size_t released_ = 0;
  std::string line_breaks_;  // Those at either end are the form's.
  bool has_text_ = false;
};

}  // namespace cairn
