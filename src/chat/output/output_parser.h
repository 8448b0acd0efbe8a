#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "chat/output/output_event.h"
#include "chat/output/output_format.h"

namespace cairn {

// The sum of the events so far.
struct ParsedOutput {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;       // Without ids, which each API spells in its own way.
  std::vector<CallStatus> statuses;  // One for each call that has ended.

  // As the assistant's message in a history.
  Message message() const;

  bool operator==(const ParsedOutput&) const = default;
};

// Splits one answer into reasoning, content and calls as it is generated. It never fails, drops
// only the form's own tags and the blanks around them, and takes time linear in the output. How
// the output is cut into pieces changes nothing but how the events' text is cut. For one thread.
class OutputParser {
 public:
  explicit OutputParser(OutputFormat format);
  OutputParser(OutputParser&&) noexcept;
  OutputParser& operator=(OutputParser&&) noexcept;
  ~OutputParser();

  // `bytes` may end inside a character. Bytes that are not UTF-8 become U+FFFD.
  OutputEvents append(std::string_view bytes);
  // Gives up whatever was held back. Call it once, last.
  OutputEvents finish(OutputEnd end);

  const ParsedOutput& output() const;

 private:
  class Stages;

  std::unique_ptr<Stages> stages_;
};

}  // namespace cairn
