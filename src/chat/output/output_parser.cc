#include "chat/output/output_parser.h"

#include <utility>

#include "chat/output/answer_reader.h"
#include "chat/output/reasoning_reader.h"
#include "text/utf8.h"

namespace cairn {
namespace {

// Also numbers the event's call.
void add_to(ParsedOutput& output, OutputEvent& event) {
  switch (event.kind) {
    case OutputEvent::Kind::kReasoning:
      output.reasoning += event.text;
      return;
    case OutputEvent::Kind::kContent:
      output.content += event.text;
      return;
    case OutputEvent::Kind::kCallStart:
      output.calls.push_back({.name = event.text});
      break;
    case OutputEvent::Kind::kArguments:
      output.calls.back().arguments += event.text;
      break;
    case OutputEvent::Kind::kCallEnd:
      output.statuses.push_back(event.status);
      break;
  }
  event.call = output.calls.size() - 1;
}

}  // namespace

// Finds the reasoning tags, and hands the text between and after them to a reader each.
class OutputParser::Stages {
 public:
  explicit Stages(OutputFormat format)
      : format_(std::move(format)),
        stage_(format_.start == OutputStart::kInAnswer ? Stage::kAnswer : Stage::kOpening),
        reasoning_(format_),
        answer_(format_, format_.calls_after_content) {}

  OutputEvents read(std::string_view bytes, std::optional<OutputEnd> end) {
    unfinished_ += bytes;
    const std::size_t whole = unfinished_.size() - (end ? 0 : unfinished_utf8(unfinished_));
    unread_ += repair_utf8(std::string_view(unfinished_).substr(0, whole));
    unfinished_.erase(0, whole);

    OutputEvents events;
    Unread unread{unread_, end};
    if (stage_ == Stage::kOpening) {
      read_opening(unread, events);
    }
    if (stage_ == Stage::kReasoning) {
      read_reasoning(unread, events);
    }
    if (stage_ == Stage::kAfterReasoning) {
      unread.take(unread.text.find_first_not_of('\n'));
      stage_ = unread.text.empty() ? stage_ : Stage::kAnswer;
    }
    if (stage_ == Stage::kAnswer) {
      answer_.read(unread.take(unread.text.size()), end, events);
    }
    unread_.erase(0, unread_.size() - unread.text.size());
    for (OutputEvent& event : events) {
      add_to(output_, event);
    }
    return events;
  }

  const ParsedOutput& output() const { return output_; }

 private:
  enum class Stage { kOpening, kReasoning, kAfterReasoning, kAnswer };

  // A model may repeat the tag with which its prompt ends.
  void read_opening(Unread& unread, OutputEvents& events) {
    const std::string& tag = format_.reasoning.open;
    opening_blanks_ += unread.take_blanks();
    if (unread.awaits(tag)) {
      return;
    }
    stage_ = Stage::kReasoning;
    if (unread.text.starts_with(tag)) {
      unread.take(tag.size());
    } else if (format_.start == OutputStart::kInReasoning) {
      reasoning_.read(opening_blanks_, events);
    } else {
      answer_.read(opening_blanks_, std::nullopt, events);
      stage_ = Stage::kAnswer;
    }
  }

  void read_reasoning(Unread& unread, OutputEvents& events) {
    const std::string& tag = format_.reasoning.close;
    reasoning_.read(unread.take_before(tag), events);
    if (unread.text.starts_with(tag)) {
      unread.take(tag.size());
      reasoning_.close(events);
      stage_ = Stage::kAfterReasoning;
    } else if (unread.end) {
      reasoning_.end_unclosed(*unread.end, events);
    }
  }

  OutputFormat format_;
  Stage stage_;
  std::string unfinished_;  // The start of a character.
  std::string unread_;
  std::string opening_blanks_;
  ReasoningReader reasoning_;
  AnswerReader answer_;
  ParsedOutput output_;
};

Message ParsedOutput::message() const {
  return {.role = Role::kAssistant, .content = {{content}}, .reasoning = reasoning, .calls = calls};
}

OutputParser::OutputParser(OutputFormat format)
    : stages_(std::make_unique<Stages>(std::move(format))) {}
OutputParser::OutputParser(OutputParser&&) noexcept = default;
OutputParser& OutputParser::operator=(OutputParser&&) noexcept = default;
OutputParser::~OutputParser() = default;

OutputEvents OutputParser::append(std::string_view bytes) {
  return stages_->read(bytes, std::nullopt);
}

OutputEvents OutputParser::finish(OutputEnd end) {
  return stages_->read("", end);
}

const ParsedOutput& OutputParser::output() const {
  return stages_->output();
}

}  // namespace cairn
