// A call as a function element with one parameter element for each argument.

#include <map>
#include <utility>

#include "chat/chat_json.h"
#include "chat/output/bare_value.h"
#include "chat/output/call_reader.h"

namespace cairn {
namespace {

// One line break on each side of a value is the form's. All other blanks are the value's.
constexpr std::string_view kValueEnd = "\n</parameter>";
// Where a model forgets to close the last value.
constexpr std::string_view kCallEnd = "\n</function>\n</tool_call>";

class XmlCallReader final : public CallReader {
 public:
  XmlCallReader(const OutputFormat& format, std::string_view opening)
      : CallReader(format, opening) {}

 private:
  enum class State {
    kFunction,
    kName,
    kParameter,
    kKey,
    kValueStart,
    kValue,
    kAfterValue,
    kClosing
  };

  Step step() override {
    switch (state_) {
      case State::kFunction:
        return accept({kFunctionOpen}).empty() ? missing() : go(State::kName);
      case State::kName:
      case State::kKey:
        return read_label();
      case State::kParameter:
      case State::kAfterValue:
        return read_next_tag();
      case State::kValueStart:
        return begin_value();
      case State::kValue:
        return read_value();
      case State::kClosing:
        if (accept({kCallClose}).empty()) {
          return missing();
        }
        settle();
        break;
    }
    return Step::kDone;
  }

  void end_early(bool was_cut_off) override {
    const bool is_in_value = state_ == State::kValueStart || state_ == State::kValue;
    if (is_in_value) {
      add_arguments(value_.abandon());
    } else if (state_ == State::kAfterValue) {
      add_arguments(value_.finish());
    }
    if (!is_in_value && !was_cut_off && has_arguments_) {
      add_arguments("}");
    }
    end_call(was_cut_off                    ? CallStatus::kCutOff
             : state_ == State::kAfterValue ? CallStatus::kComplete
                                            : CallStatus::kMalformed);
  }

  Step go(State state) {
    state_ = state;
    return Step::kAgain;
  }

  // A function's name or a parameter's, up to its '>'.
  Step read_label() {
    const std::string_view piece = unread().take(unread().text.find_first_of(kXmlNameEnds));
    label_ += piece;
    hold(piece);
    if (unread().text.empty() && !unread().end) {
      return Step::kWait;
    }
    if (unread().text.empty()) {
      return has_started() ? end_inside_key() : Step::kDone;
    }
    if (unread().text.front() != '>' || (state_ == State::kName && !may_call(label_))) {
      return give_up();
    }
    hold(unread().take(1));
    const std::string label = std::exchange(label_, {});
    return state_ == State::kName ? begin_function(label) : begin_parameter(label);
  }

  Step end_inside_key() {
    add_arguments(key_start(label_));
    settle();
    end_call(unread().end == OutputEnd::kCutOff ? CallStatus::kCutOff : CallStatus::kMalformed);
    return Step::kDone;
  }

  std::string key_start(std::string_view key) {
    return (std::exchange(has_arguments_, true) ? ", \"" : "{\"") + escape_json(key);
  }

  Step begin_function(const std::string& name) {
    if (const ToolDefinition* tool = find_tool(name)) {
      types_ = types_of_arguments(tool->parameters);
    }
    start_call(name);
    return go(State::kParameter);
  }

  Step begin_parameter(const std::string& key) {
    settle();
    add_arguments(key_start(key) + "\": ");
    const auto known = types_.find(key);
    value_ = BareValue(known == types_.end() ? ArgumentTypes() : known->second);
    return go(State::kValueStart);
  }

  Step begin_value() {
    if (unread().text.empty()) {
      return starved();
    }
    unread().take(unread().text.starts_with('\n') ? 1 : 0);
    return go(State::kValue);
  }

  Step read_value() {
    Unread ahead = unread();
    const auto is_near = [&](std::string_view tag) {
      return ahead.text.starts_with(tag) || ahead.awaits(tag);
    };
    ahead.take(ahead.text.find_first_of("\n<"));
    while (!ahead.text.empty() && !is_near(kValueEnd) && !is_near(kParameterClose) &&
           !is_near(kCallEnd)) {
      ahead.take(ahead.text.find_first_of("\n<", 1));
    }
    add_arguments(value_.append(unread().take(unread().text.size() - ahead.text.size())));
    for (const std::string_view tag : {kValueEnd, kParameterClose}) {
      if (ahead.text.starts_with(tag)) {
        hold(unread().take(tag.size()));
        return go(State::kAfterValue);
      }
    }
    return ahead.text.starts_with(kCallEnd) ? go(State::kAfterValue) : starved();
  }

  Step read_next_tag() {
    const std::string_view tag =
        accept({kParameterOpen, kFunctionClose, kCallClose, kParameterClose});
    const bool is_out_of_place = tag.empty() || tag == kParameterClose;
    if (state_ == State::kAfterValue && is_out_of_place && !is_starved()) {
      return resume_value(tag);
    }
    if (is_out_of_place) {
      return missing();
    }
    if (state_ == State::kAfterValue) {
      add_arguments(value_.finish());
    }
    settle();
    if (tag == kParameterOpen) {
      hold(tag);
      return go(State::kKey);
    }
    add_arguments(has_arguments_ ? "}" : "");
    end_call(CallStatus::kComplete);
    return tag == kCallClose ? Step::kDone : go(State::kClosing);
  }

  // Neither a parameter nor the call's end follows, so the last </parameter> was part of the value.
  Step resume_value(std::string_view next_end) {
    if (!next_end.empty() && leftover().ends_with(kValueEnd)) {
      next_end = kValueEnd;
    }
    add_arguments(value_.append(leftover().substr(0, leftover().size() - next_end.size())));
    settle();
    hold(next_end);
    return go(next_end.empty() ? State::kValue : State::kAfterValue);
  }

  State state_ = State::kFunction;
  std::string label_;
  std::map<std::string, ArgumentTypes> types_;
  BareValue value_;
  bool has_arguments_ = false;
};

}  // namespace

std::unique_ptr<CallReader> make_xml_call_reader(const OutputFormat& format,
                                                 std::string_view opening) {
  return std::make_unique<XmlCallReader>(format, opening);
}

}  // namespace cairn
