#include "chat/output/call_reader.h"

#include <algorithm>

#include "chat/chat_json.h"

namespace cairn {

bool CallReader::read(Unread& unread, OutputEvents& events) {
  unread_ = &unread;
  events_ = &events;
  Step last = Step::kAgain;
  while (last == Step::kAgain) {
    last = step();
  }
  return last == Step::kDone;
}

const ToolDefinition* CallReader::find_tool(std::string_view name) const {
  const auto tool = std::ranges::find(format_->tools, name, &ToolDefinition::name);
  return tool == format_->tools.end() ? nullptr : &*tool;
}

bool CallReader::may_call(std::string_view name) const {
  return !name.empty() && (is_tagged_ || find_tool(name) != nullptr);
}

void CallReader::settle() {
  if (has_started_) {
    held_.clear();
  }
}

std::string_view CallReader::accept(std::initializer_list<std::string_view> tags) {
  hold(unread_->take_blanks());
  is_starved_ = false;
  for (const std::string_view tag : tags) {
    if (unread_->text.starts_with(tag)) {
      hold(unread_->take(tag.size()));
      is_starved_ = false;
      return tag;
    }
    is_starved_ = is_starved_ || unread_->stops_inside(tag);
  }
  return "";
}

CallReader::Step CallReader::give_up() {
  if (has_started_ && !has_ended_) {
    end_early(false);
  }
  return Step::kDone;
}

CallReader::Step CallReader::starved() {
  if (!unread_->end) {
    return Step::kWait;
  }
  hold(unread_->take(unread_->text.size()));
  if (has_started_ && !has_ended_) {
    end_early(unread_->end == OutputEnd::kCutOff);
  }
  settle();
  return Step::kDone;
}

void CallReader::start_call(std::string_view name) {
  has_started_ = true;
  events_->push_back({.kind = OutputEvent::Kind::kCallStart, .text = std::string(name)});
  settle();
}

void CallReader::add_arguments(std::string_view text) {
  arguments_ += text;
  add_text(*events_, OutputEvent::Kind::kArguments, text);
}

void CallReader::end_call(CallStatus status) {
  if (status != CallStatus::kCutOff && arguments_.empty()) {
    add_arguments("{}");
  }
  if (status == CallStatus::kComplete && !(arguments_.starts_with('{') && is_json(arguments_))) {
    status = CallStatus::kMalformed;
  }
  has_ended_ = true;
  events_->push_back({.kind = OutputEvent::Kind::kCallEnd, .status = status});
}

}  // namespace cairn
