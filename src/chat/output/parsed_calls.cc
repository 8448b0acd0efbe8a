#include "chat/output/parsed_calls.h"

#include <algorithm>
#include <utility>

#include "chat/output/answer_reader.h"
#include "chat/output/output_parser.h"
#include "text/answer_text.h"

namespace cairn {
namespace {

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

class ParsedCalls final : public CallFinder {
 public:
  ParsedCalls(OutputFormat format, ToolChoice choice)
      : format_(std::move(format)),
        choice_(std::move(choice)),
        reader_(format_, format_.calls_after_content) {}

  std::vector<Piece> split(std::string_view bytes, bool at_end) override {
    std::string text = characters_.append(bytes);
    text += at_end ? characters_.finish() : "";
    std::vector<Piece> pieces;
    // One character yields one run of content at most, which the reader's count then places.
    for (auto first = text.begin(); first != text.end();) {
      const auto last = std::find_if(first + 1, text.end(), starts_character);
      read({first, last}, std::nullopt, pieces);
      first = last;
    }
    if (at_end) {
      read("", OutputEnd::kFinished, pieces);
    }
    return pieces;
  }

  bool ends_in_calls(std::string_view output) const override {
    OutputParser parser(format_);
    parser.append(output);
    parser.finish(OutputEnd::kFinished);
    const std::vector<ToolCall>& calls = parser.output().calls;
    return choice_.kind == ToolChoice::Kind::kNamed
               ? calls.size() == 1 && calls.front().name == choice_.name
               : !calls.empty();
  }

 private:
  void read(std::string_view text, std::optional<OutputEnd> end, std::vector<Piece>& pieces) {
    held_ += text;
    OutputEvents events;
    reader_.read(text, end, events);
    std::size_t content = 0;
    for (const OutputEvent& event : events) {
      content += event.kind == OutputEvent::Kind::kContent ? event.text.size() : 0;
    }
    if (content > 0) {
      release(reader_.content_end() - content, true, pieces);
      release(reader_.content_end(), false, pieces);
    }
    if (end || (!events.empty() && events.back().kind != OutputEvent::Kind::kContent)) {
      release(released_ + held_.size(), true, pieces);
    }
  }

  void release(std::size_t up_to, bool is_call, std::vector<Piece>& pieces) {
    if (up_to <= released_) {
      return;
    }
    if (pieces.empty() || pieces.back().is_call != is_call) {
      pieces.push_back({"", is_call});
    }
    pieces.back().text += held_.substr(0, up_to - released_);
    held_.erase(0, up_to - released_);
    released_ = up_to;
  }

  OutputFormat format_;
  ToolChoice choice_;
  AnswerText characters_{{}};
  AnswerReader reader_;
  std::string held_;
  std::size_t released_ = 0;
};

}  // namespace

std::unique_ptr<CallFinder> make_call_finder(OutputFormat format, ToolChoice choice) {
  return std::make_unique<ParsedCalls>(std::move(format), std::move(choice));
}

}  // namespace cairn
