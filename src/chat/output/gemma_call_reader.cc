// A call as a name and an object whose keys are bare and whose strings stand, unescaped, between
// two marks. It is rewritten as JSON while it arrives.

#include <utility>

#include "chat/chat_json.h"
#include "chat/output/call_reader.h"

namespace cairn {
namespace {

constexpr std::string_view kJsonQuote = "\"";

// Templates show an earlier call's null as Python does, and models follow them.
std::string json_of_word(std::string_view word) {
  for (const auto& [python, json] :
       {std::pair("None", "null"), std::pair("True", "true"), std::pair("False", "false")}) {
    if (word == python) {
      return json;
    }
  }
  return is_json(word) ? std::string(word) : '"' + escape_json(word) + '"';
}

class GemmaCallReader final : public CallReader {
 public:
  GemmaCallReader(const OutputFormat& format, std::string_view opening)
      : CallReader(format, opening) {}

 private:
  enum class State {
    kPrefix,
    kName,
    kEntry,  // After a bracket or a comma.
    kBareKey,
    kColon,
    kValue,
    kWord,
    kMarkedText,
    kJsonText,  // Models sometimes fall back on JSON's quotes.
    kAfterValue,
    kBroken,
    kClosing
  };

  Step step() override {
    switch (state_) {
      case State::kPrefix:
        return accept({kGemmaCallPrefix}).empty() ? missing() : go(State::kName);
      case State::kName:
        return read_name();
      case State::kEntry:
        return begin_entry();
      case State::kBareKey:
      case State::kWord:
        return read_word();
      case State::kColon:
        return accept({":"}).empty() ? unexpected() : write(": ", State::kValue);
      case State::kValue:
        return begin_value();
      case State::kMarkedText:
        return read_marked_text();
      case State::kJsonText:
        return read_json_text();
      case State::kAfterValue:
        return end_entry(accept({",", closer(), kGemmaCallClose}));
      case State::kBroken:
        return read_broken();
      case State::kClosing:
        if (accept({kGemmaCallClose}).empty()) {
          return missing();
        }
        settle();
        break;
    }
    return Step::kDone;
  }

  void end_early(bool was_cut_off) override {
    add_arguments(word_);
    end_call(was_cut_off ? CallStatus::kCutOff : CallStatus::kMalformed);
  }

  Step go(State state) {
    state_ = state;
    return Step::kAgain;
  }

  Step write(std::string_view json, State state) {
    settle();
    add_arguments(json);
    return go(state);
  }

  Step unexpected() { return is_starved() ? starved() : go(State::kBroken); }

  std::string_view closer() const { return closers_.back() == '}' ? "}" : "]"; }

  Step open(std::string_view bracket) {
    closers_ += bracket == "{" ? '}' : ']';
    return write(bracket, State::kEntry);
  }

  Step read_name() {
    const std::string_view piece = unread().take(unread().text.find_first_of(kGemmaNameEnds));
    word_ += piece;
    hold(piece);
    if (unread().text.empty() || unread().awaits(kGemmaCallClose)) {
      return starved();
    }
    const bool has_arguments = unread().text.starts_with('{');
    if (!(has_arguments || unread().text.starts_with(kGemmaCallClose)) ||
        !may_call(without_outer_blanks(word_))) {
      return give_up();
    }
    start_call(without_outer_blanks(std::exchange(word_, {})));
    return has_arguments ? open(unread().take(1)) : finish();
  }

  Step finish() {
    end_call(CallStatus::kComplete);
    return go(State::kClosing);
  }

  // A comma waits for the entry after it, since JSON allows none before a closing bracket.
  Step begin_entry() {
    if (const std::string_view tag = accept({closer(), kGemmaCallClose}); !tag.empty()) {
      return end_entry(tag);
    }
    if (is_starved() && (!unread().end || unread().text.empty())) {
      return starved();
    }
    add_arguments(std::exchange(owes_comma_, false) ? ", " : "");
    is_in_key_ = closer() == "}";
    return go(State::kValue);
  }

  Step end_entry(std::string_view tag) {
    if (tag.empty()) {
      return unexpected();
    }
    settle();
    owes_comma_ = tag == ",";
    if (owes_comma_) {
      return go(State::kEntry);
    }
    if (tag == kGemmaCallClose) {
      add_arguments(std::string(closers_.rbegin(), closers_.rend()));
      end_call(CallStatus::kComplete);
      return Step::kDone;
    }
    add_arguments(tag);
    closers_.pop_back();
    return closers_.empty() ? finish() : go(State::kAfterValue);
  }

  // Or a key, which is written like one.
  Step begin_value() {
    const std::string_view tag = accept({kGemmaQuote, kJsonQuote, "{", "["});
    if (tag.empty()) {
      return is_starved() ? starved() : go(is_in_key_ ? State::kBareKey : State::kWord);
    }
    if (tag == "{" || tag == "[") {
      return is_in_key_ ? write(tag, State::kBroken) : open(tag);
    }
    return write(kJsonQuote, tag == kGemmaQuote ? State::kMarkedText : State::kJsonText);
  }

  Step read_word() {
    word_ += unread().take(unread().text.find_first_of(is_in_key_ ? ":,{}<" : ",]}<"));
    if (unread().text.empty()) {
      return starved();
    }
    const std::string word(without_outer_blanks(std::exchange(word_, {})));
    if (word.empty()) {
      return go(State::kBroken);
    }
    return std::exchange(is_in_key_, false) ? write('"' + escape_json(word) + '"', State::kColon)
                                            : write(json_of_word(word), State::kAfterValue);
  }

  Step end_text() {
    return write(kJsonQuote, std::exchange(is_in_key_, false) ? State::kColon : State::kAfterValue);
  }

  Step read_marked_text() {
    add_arguments(escape_json(unread().take_before(kGemmaQuote)));
    if (!unread().text.starts_with(kGemmaQuote)) {
      return starved();
    }
    unread().take(kGemmaQuote.size());
    return end_text();
  }

  Step read_json_text() {
    add_arguments(escape_json(unread().take(unread().text.find_first_of("\"\\"))));
    const std::string_view text = unread().text;
    if (text.empty() || text == "\\") {
      return starved();
    }
    if (text.starts_with(kJsonQuote)) {
      unread().take(1);
      return end_text();
    }
    // The other escapes' letters pass as ordinary text.
    add_arguments(unread().take(text[1] == '"' || text[1] == '\\' ? 2 : 1));
    return Step::kAgain;
  }

  // The rest stays as it was written, so that the client can show the model its mistake.
  Step read_broken() {
    settle();
    add_arguments(unread().take_before(kGemmaCallClose));
    if (!unread().text.starts_with(kGemmaCallClose)) {
      return starved();
    }
    unread().take(kGemmaCallClose.size());
    end_call(CallStatus::kMalformed);
    return Step::kDone;
  }

  State state_ = State::kPrefix;
  std::string word_;
  std::string closers_;  // Of the open objects and lists, the innermost last.
  bool is_in_key_ = false;
  bool owes_comma_ = false;
};

}  // namespace

std::unique_ptr<CallReader> make_gemma_call_reader(const OutputFormat& format,
                                                   std::string_view opening) {
  return std::make_unique<GemmaCallReader>(format, opening);
}

}  // namespace cairn
