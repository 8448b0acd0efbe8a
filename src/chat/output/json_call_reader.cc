// A call as one JSON object with a name and arguments, in either order.

#include <nlohmann/json.hpp>

#include <optional>
#include <utility>

#include "chat/chat_json.h"
#include "chat/output/call_reader.h"
#include "chat/output/json_scanner.h"

namespace cairn {
namespace {

constexpr std::string_view kName = R"("name")";
constexpr std::string_view kArguments = R"("arguments")";
constexpr std::string_view kParameters = R"("parameters")";
constexpr std::string_view kType = R"("type")";

std::optional<std::string> decode_string(std::string_view json) {
  const nlohmann::ordered_json value = parse_json_or_null(json);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

class JsonCallReader final : public CallReader {
 public:
  JsonCallReader(const OutputFormat& format, std::string_view opening)
      : CallReader(format, opening),
        closing_(format.tool_form == ToolForm::kLlama ? ";" : kCallClose) {}

 private:
  enum class State { kObject, kKey, kColon, kValueStart, kValue, kComma, kClosing };

  Step step() override {
    switch (state_) {
      case State::kObject:
        return accept({"{"}).empty() ? missing() : go(State::kKey);
      case State::kKey:
        return read_key();
      case State::kColon:
        return accept({":"}).empty() ? missing() : go(State::kValueStart);
      case State::kValueStart:
        return begin_value();
      case State::kValue:
        return read_value();
      case State::kComma:
        return read_comma();
      case State::kClosing:
        return read_closing();
    }
    return Step::kDone;
  }

  void end_early(bool was_cut_off) override {
    if (state_ == State::kValue && is_in_arguments()) {
      add_arguments(value_);
    }
    // Whole arguments make a whole call, even if the model forgets the last brace.
    end_call(was_cut_off  ? CallStatus::kCutOff
             : arguments_ ? CallStatus::kComplete
                          : CallStatus::kMalformed);
  }

  Step go(State state) {
    state_ = state;
    return Step::kAgain;
  }

  bool is_in_arguments() const { return key_ == kArguments || key_ == kParameters; }

  Step read_key() {
    key_ = accept({kName, kArguments, kParameters, kType, "}"});
    if (key_ == "}") {
      return close_object();
    }
    const bool is_repeated = (key_ == kName && name_) || (is_in_arguments() && arguments_);
    return key_.empty() || is_repeated ? missing() : go(State::kColon);
  }

  Step begin_value() {
    if (key_ == kType) {
      return accept({R"("function")"}).empty() ? missing() : go(State::kComma);
    }
    const std::string_view first = key_ == kName ? accept({"\""}) : accept({"{", "\"", "null"});
    if (first.empty()) {
      return missing();
    }
    if (is_in_arguments() && name_ && !has_started()) {
      start_call(*name_);
    }
    if (first == "null") {
      arguments_ = "";
      return go(State::kComma);
    }
    scanner_ = {};
    value_.clear();
    scanner_.scan(first, value_);
    is_streamed_ = has_started() && first == "{";
    return go(State::kValue);
  }

  Step read_value() {
    hold(unread().take(scanner_.scan(unread().text, value_)));
    settle();
    if (is_streamed_) {
      add_arguments(std::exchange(value_, {}));
    }
    if (!scanner_.has_ended()) {
      return scanner_.is_broken() ? leave_object() : starved();
    }
    state_ = State::kComma;
    if (key_ == kName) {
      name_ = decode_string(value_);
      if (!name_ || !may_call(*name_)) {
        return Step::kDone;
      }
      if (is_tagged() || arguments_) {
        start_call(*name_);
        add_arguments(arguments_.value_or(""));
      }
    } else {
      // Some models write the arguments as a string of JSON, as the APIs do.
      arguments_ = decode_string(value_).value_or(value_);
      if (has_started()) {
        add_arguments(*arguments_);
      }
    }
    return Step::kAgain;
  }

  Step read_comma() {
    settle();
    const std::string_view next = accept({",", "}"});
    if (next.empty()) {
      settle();
      return is_starved() ? starved() : leave_object();
    }
    return next == "," ? go(State::kKey) : close_object();
  }

  Step leave_object() {
    if (!has_started()) {
      return Step::kDone;
    }
    end_early(false);
    return go(State::kClosing);
  }

  Step close_object() {
    if (!has_started()) {
      // Without a tag, an object with only a name is as likely to be an answer.
      return Step::kDone;
    }
    settle();
    end_call(CallStatus::kComplete);
    return go(State::kClosing);
  }

  Step read_closing() {
    const std::string_view next = accept({closing_, "}"});
    if (next.empty()) {
      return missing();
    }
    settle();
    return next == "}" ? Step::kAgain : Step::kDone;
  }

  std::string_view closing_;
  State state_ = State::kObject;
  std::string_view key_;
  JsonScanner scanner_;
  std::string value_;  // What the scanner has read and no event has carried.
  bool is_streamed_ = false;
  std::optional<std::string> name_;
  std::optional<std::string> arguments_;  // Set once they are whole; empty if they were streamed.
};

}  // namespace

std::unique_ptr<CallReader> make_json_call_reader(const OutputFormat& format,
                                                  std::string_view opening) {
  return std::make_unique<JsonCallReader>(format, opening);
}

}  // namespace cairn
