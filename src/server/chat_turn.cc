#include "server/chat_turn.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "chat/output/call_grammar.h"
#include "chat/output/parsed_calls.h"
#include "server/reasoning_fields.h"
#include "server/request_id.h"
#include "text/grammar/json_schema.h"

namespace cairn {
namespace {

// A schema alone would leave the model no way to use its tools.
void allow_calls_or_schema(const OutputFormat& format, const TagTokens& tokens, const Json& schema,
                           SamplingOptions& sampling) {
  constexpr std::string_view kRoot = "\nroot ::=";
  CallGrammar calls = call_grammar(format, {.kind = ToolChoice::Kind::kRequired}, tokens);
  std::string rules = "\n" + calls.rules;
  const std::size_t root = rules.find(kRoot);
  ensure(root != std::string::npos, "a grammar of calls has a root rule");
  rules.insert(root + kRoot.size(), R"( [ \n]{0,2} final-answer |)");
  std::vector<std::string> unenforced = append_schema_rules(rules, "final-answer", schema);
  std::ranges::move(calls.unenforced, std::back_inserter(unenforced));
  sampling.set_grammar(std::move(rules));
  sampling.unenforced_keywords = std::move(unenforced);
}

std::string without_comments(std::string_view gbnf) {
  std::string rules;
  char closer = 0;  // Of the literal, class or comment that is open.
  bool is_escaped = false;
  for (const char c : gbnf) {
    if (closer == 0) {
      closer = c == '"' ? '"' : c == '[' ? ']' : c == '#' ? '\n' : '\0';
    } else if (c == closer && !is_escaped) {
      closer = 0;
    }
    is_escaped = c == '\\' && !is_escaped && closer != '\n';
    if (closer != '\n') {
      rules += c;
    }
  }
  return rules;
}

// As text, or as a reference to its token.
bool spells_tag(std::string_view gbnf, const std::string& tag, const Tokenizer& tokenizer) {
  const std::string rules = without_comments(gbnf);
  const std::vector<Token> tokens = tokenizer.encode(MarkedText::from_template(tag));
  return rules.find(tag) != std::string::npos ||
         (tokens.size() == 1 && rules.find(fmt::format("<[{}]>", tokens[0])) != std::string::npos);
}

void constrain(const ToolChoice& choice, const Json* schema, const Tokenizer& tokenizer,
               PreparedChat& chat, Request& request) {
  SamplingOptions& sampling = request.sampling;
  const bool is_forced =
      choice.kind == ToolChoice::Kind::kRequired || choice.kind == ToolChoice::Kind::kNamed;
  if (is_forced || (schema == nullptr && sampling.grammar.empty())) {
    sampling.set_grammar(std::move(chat.grammar));
    sampling.unenforced_keywords = std::move(chat.unenforced);
  } else if (schema != nullptr && chat.output.tool_form == ToolForm::kNone) {
    sampling.set_json_schema(*schema);
  } else if (schema != nullptr) {
    allow_calls_or_schema(chat.output, tag_tokens(chat.shown_tokens, tokenizer), *schema, sampling);
    chat.output.calls_after_content = false;
  } else {
    request.reasoning.is_in_grammar =
        chat.output.start != OutputStart::kInAnswer &&
        spells_tag(sampling.grammar, chat.output.reasoning.close, tokenizer);
  }
}

bool is_cut_off(StopReason stop) {
  return stop != StopReason::kEndToken && stop != StopReason::kStopString;
}

TurnFinish finish_of(StopReason stop, const ParsedOutput& output) {
  switch (stop) {
    case StopReason::kEndToken:
      return output.calls.empty() ? TurnFinish::kEndOfTurn : TurnFinish::kToolCalls;
    case StopReason::kStopString:
      return output.statuses.empty() || output.statuses.back() != CallStatus::kComplete
                 ? TurnFinish::kStopString
                 : TurnFinish::kToolCalls;
    case StopReason::kMaxTokens:
      return TurnFinish::kMaxTokens;
    case StopReason::kContextFull:
      return TurnFinish::kContextFull;
    case StopReason::kLoop:
      break;
  }
  return TurnFinish::kLoop;
}

// A client that has sent answers back, but never with reasoning, will drop this one's too.
bool drops_reasoning(const Conversation& conversation) {
  const auto is_answer = [](const Message& message) { return message.role == Role::kAssistant; };
  const auto has_reasoning = [](const Message& message) { return !message.reasoning.empty(); };
  return std::ranges::any_of(conversation.messages, is_answer) &&
         std::ranges::none_of(conversation.messages, has_reasoning);
}

}  // namespace

ChatTurn prepare_turn(const Service& service, Conversation conversation, Request settings,
                      const Json* schema) {
  PreparedChat chat = service.chat.prepare(conversation);
  follow_chat_output(service.chat, chat, settings);
  constrain(conversation.tool_choice, schema, service.tokenizer, chat, settings);
  settings.reasoning.needs_answer = true;
  if (chat.output.tool_form != ToolForm::kNone) {
    settings.make_call_finder = [format = chat.output, choice = conversation.tool_choice] {
      return make_call_finder(format, choice);
    };
  }
  settings.prompt = std::move(chat.prompt.tokens);
  settings.cache.hints = std::move(chat.prompt.hints);
  return {.request = std::move(settings),
          .messages = std::move(chat.prompt.messages),
          .format = std::move(chat.output),
          .conversation = std::make_shared<const Conversation>(std::move(conversation))};
}

TurnReader::TurnReader(const Service& service, const ChatTurn& turn, std::string call_prefix)
    : service_(&service),
      conversation_(turn.conversation),
      cache_(turn.request.cache),
      call_prefix_(std::move(call_prefix)),
      parser_(turn.format),
      reasoning_format_(turn.reasoning_format),
      tracker_(turn.request.reasoning) {}

OutputEvents TurnReader::read(const Answer& part) {
  OutputEvents events = parser_.append(part.text);
  if (part.stop) {
    const OutputEnd end = is_cut_off(*part.stop) ? OutputEnd::kCutOff : OutputEnd::kFinished;
    std::ranges::move(parser_.finish(end), std::back_inserter(events));
  }
  if (reasoning_format_ != ReasoningFormat::kSeparate) {
    show_reasoning_inline(part.text, events);
  }
  while (call_ids_.size() < output().calls.size()) {
    call_ids_.push_back(random_id(call_prefix_));
  }
  if (part.stop) {
    finish_ = finish_of(*part.stop, output());
    prefill_next_history(part.timings);
  }
  return events;
}

Message TurnReader::message() const {
  Message message = output().message();
  message.content = {{inline_reasoning_ + output().content}};
  if (reasoning_format_ == ReasoningFormat::kInline) {
    message.reasoning.clear();
  }
  for (std::size_t call = 0; call < message.calls.size(); ++call) {
    message.calls[call].id = call_ids_[call];
  }
  return message;
}

// The parser drops the tags and the blanks around them, so the text comes from the tracker.
void TurnReader::show_reasoning_inline(std::string_view text, OutputEvents& events) {
  if (reasoning_format_ == ReasoningFormat::kInline) {
    std::erase_if(events, [](const OutputEvent& event) {
      return event.kind == OutputEvent::Kind::kReasoning;
    });
  }
  std::string written = tracker_.read(text).before_answer;
  if (!written.empty()) {
    inline_reasoning_ += written;
    events.insert(events.begin(),
                  {.kind = OutputEvent::Kind::kContent, .text = std::move(written)});
  }
}

void TurnReader::prefill_next_history(const Timings& timings) const {
  Engine& engine = service_->engine;
  // The engine would drop the first two as well, but only after the cost of rendering.
  if (!cache_.enabled || !engine.options().prefix.idle_prefill || timings.generated_tokens == 0) {
    return;
  }
  Message answer = message();
  if (drops_reasoning(*conversation_)) {
    answer.reasoning.clear();
  }
  std::vector<Token> history = service_->chat.next_history(*conversation_, std::move(answer));
  if (!history.empty()) {
    engine.prefill_when_idle(std::move(history), cache_);
  }
}

}  // namespace cairn
