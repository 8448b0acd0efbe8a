#include "chat/output/answer_reader.h"

#include <utility>

namespace cairn {

using Kind = OutputEvent::Kind;

void AnswerReader::read(std::string_view text, std::optional<OutputEnd> end, OutputEvents& events) {
  received_ += text.size();
  unread_ += text;
  Unread unread{unread_, end};
  while (call_ || read_content(unread, events)) {
    const std::size_t earlier = events.size();
    const bool had_started = call_->has_started();
    const bool is_done = call_->read(unread, events);
    if (!had_started && call_->has_started()) {
      drop_framing(events, earlier);
    }
    if (!is_done) {
      break;
    }
    add_content(std::exchange(call_, nullptr)->leftover(), unread, events);
  }
  if (end && !follows_call_ && !blanks_.empty()) {
    add_text(events, Kind::kContent, std::exchange(blanks_, {}));
    content_end_ = received_;
  }
  unread_.erase(0, unread_.size() - unread.text.size());
}

// Returns whether a call may begin, and then has made its reader.
bool AnswerReader::read_content(Unread& unread, OutputEvents& events) {
  const ToolForm form = format_->tool_form;
  const bool is_xml = form == ToolForm::kXml;
  const std::string_view tag = opening_tag(form);
  const auto make_reader = is_xml                     ? make_xml_call_reader
                           : form == ToolForm::kGemma ? make_gemma_call_reader
                                                      : make_json_call_reader;
  while (true) {
    if (form == ToolForm::kNone || (has_call_ && !format_->parallel_calls) ||
        (last_content_ && !calls_after_content_)) {
      add_content(unread.take(unread.text.size()), unread, events);
      return false;
    }
    blanks_ += unread.take_blanks();
    if (unread.text.empty()) {
      return false;
    }
    // After a backtick, a tag is being talked about.
    if (last_content_ != '`' || !blanks_.empty() || follows_call_) {
      if (unread.text.starts_with(tag)) {
        call_ = make_reader(*format_, unread.take(tag.size()));
        return true;
      }
      const bool opens_answer = !last_content_ || follows_call_;
      if ((form == ToolForm::kLlama && opens_answer && unread.text.starts_with('{')) ||
          (is_xml && unread.text.starts_with(kFunctionOpen))) {
        call_ = make_reader(*format_, "");
        return true;
      }
      if (unread.awaits(tag) || (is_xml && unread.awaits(kFunctionOpen))) {
        return false;
      }
    }
    add_content(unread.take(unread.text.find('<', 1)), unread, events);
  }
}

// `text` ends where `unread` begins.
void AnswerReader::add_content(std::string_view text, const Unread& unread, OutputEvents& events) {
  const std::size_t length = text.find_last_not_of(kJsonBlanks) + 1;  // npos + 1 is 0.
  if (length > 0) {
    add_text(events, Kind::kContent, std::exchange(blanks_, {}));
    add_text(events, Kind::kContent, text.substr(0, length));
    content_end_ = received_ - unread.text.size() - (text.size() - length);
    last_content_ = text[length - 1];
    follows_call_ = false;
  }
  blanks_ += text.substr(length);
}

// Templates of the JSON form put one line break between the content and a call, and those of the
// XML form trim the content; the Gemma form adds nothing. Keeping the rest lets the history render
// as the model wrote it.
void AnswerReader::drop_framing(OutputEvents& events, std::size_t call_start) {
  std::string kept = std::exchange(blanks_, {});
  if (kept.ends_with('\n') && format_->tool_form != ToolForm::kGemma) {
    kept.pop_back();
  }
  if (!kept.empty() && last_content_ && !follows_call_ && format_->tool_form != ToolForm::kXml) {
    events.insert(events.begin() + static_cast<std::ptrdiff_t>(call_start),
                  {.kind = Kind::kContent, .text = kept});
    content_end_ += kept.size();
  }
  has_call_ = true;
  follows_call_ = true;
}

}  // namespace cairn
