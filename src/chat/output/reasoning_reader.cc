#include "chat/output/reasoning_reader.h"

#include <algorithm>
#include <utility>

namespace cairn {

using Kind = OutputEvent::Kind;

void ReasoningReader::read(std::string_view text, OutputEvents& events) {
  held_ += text;
  look_for_calls(text, std::nullopt, events);
}

void ReasoningReader::close(OutputEvents& events) {
  release(held_.size(), events);
}

void ReasoningReader::end_unclosed(OutputEnd end, OutputEvents& events) {
  look_for_calls("", end, events);
  const auto is_whole = [](const OutputEvent& event) {
    return event.status == CallStatus::kComplete;
  };
  if (end == OutputEnd::kFinished && !held_calls_.empty() &&
      std::ranges::all_of(held_calls_, is_whole)) {
    events.insert(events.end(), held_calls_.begin(), held_calls_.end());
  } else {
    close(events);
  }
}

void ReasoningReader::look_for_calls(std::string_view text, std::optional<OutputEnd> end,
                                     OutputEvents& events) {
  OutputEvents found;
  calls_.read(text, end, found);
  for (OutputEvent& event : found) {
    if (event.kind == Kind::kContent) {
      held_calls_.clear();
    } else {
      held_calls_.push_back(std::move(event));
    }
  }
  release(calls_.content_end() - released_, events);
}

void ReasoningReader::release(std::size_t count, OutputEvents& events) {
  std::string_view text = std::string_view(held_).substr(0, count);
  if (!has_text_) {
    text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  }
  const std::size_t length = text.find_last_not_of('\n') + 1;  // npos + 1 is 0.
  if (length > 0) {
    add_text(events, Kind::kReasoning, std::exchange(line_breaks_, {}));
    add_text(events, Kind::kReasoning, text.substr(0, length));
    has_text_ = true;
  }
  line_breaks_ += text.substr(length);
  held_.erase(0, count);
  released_ += count;
}

}  // namespace cairn
