#include "server/chat_completions.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "server/answer_fields.h"
#include "server/chat_request.h"
#include "server/chat_turn.h"
#include "server/completion.h"
#include "server/openai_envelope.h"
#include "server/request_fields.h"

namespace cairn {
namespace {

// Each choice is a request of its own in the engine, with a copy of the prompt and the grammar.
constexpr std::int64_t kMostChoices = 16;
constexpr auto kChatFields =
    std::to_array<std::string_view>({"tools", "tool_choice", "n", "n_cmpl", "reasoning_format"});

const char* finish_reason(TurnFinish finish) {
  switch (finish) {
    case TurnFinish::kEndOfTurn:
    case TurnFinish::kStopString:
      return "stop";
    case TurnFinish::kToolCalls:
      return "tool_calls";
    case TurnFinish::kMaxTokens:
    case TurnFinish::kContextFull:
    case TurnFinish::kLoop:
      break;
  }
  return "length";
}

Json call_json(const ToolCall& call) {
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

Json answer_json(const Message& message) {
  const std::string& content = message.content.front().text;
  Json json = {{"role", "assistant"},
               {"content", content.empty() && !message.calls.empty() ? Json() : Json(content)}};
  if (!message.reasoning.empty()) {
    json["reasoning_content"] = message.reasoning;
  }
  for (const ToolCall& call : message.calls) {
    json["tool_calls"].push_back(call_json(call));
  }
  return json;
}

// Null for an event that this API does not show.
Json delta_json(const OutputEvent& event, const TurnReader& reader) {
  Json call = {{"index", event.call}};
  switch (event.kind) {
    case OutputEvent::Kind::kReasoning:
      return {{"reasoning_content", event.text}};
    case OutputEvent::Kind::kContent:
      return {{"content", event.text}};
    case OutputEvent::Kind::kCallStart:
      call.update(call_json({.id = reader.call_id(event.call), .name = event.text}));
      break;
    case OutputEvent::Kind::kArguments:
      call["function"]["arguments"] = event.text;
      break;
    case OutputEvent::Kind::kCallEnd:
      return nullptr;
  }
  return {{"tool_calls", Json::array({std::move(call)})}};
}

class ChatWording final : public ChoicesWording {
 public:
  ChatWording(const Service& service, const JsonFields& fields, ChatTurn turn, std::size_t choices)
      : ChoicesWording(std::move(turn.messages)),
        tokenizer_(&service.tokenizer),
        envelope_(service, fields, {"chatcmpl-", "chat.completion", "chat.completion.chunk"},
                  messages()),
        listing_(service.live->add(envelope_.id(), turn.request.reasoning.control)),
        endings_(choices) {
    readers_.reserve(choices);
    while (readers_.size() < choices) {
      readers_.emplace_back(service, turn);
      turn.request.cache.enabled = false;  // Only the first choice's history is read ahead.
    }
  }

  std::string whole_choices(std::span<const Answer> answers) override {
    Json choices = Json::array();
    for (std::size_t index = 0; index < answers.size(); ++index) {
      TurnReader& reader = readers_[index];
      reader.read(answers[index]);
      note_ending(index, answers[index]);
      choices.push_back(choice_json(index, "message", answer_json(reader.message()),
                                    logprobs_of(answers[index]), finish_reason(*reader.finish())));
    }
    return envelope_.whole(std::move(choices), ending_of_all());
  }

  Events opening() override {
    const Json delta = {{"role", "assistant"}, {"content", ""}};
    Events events;
    for (std::size_t index = 0; index < readers_.size(); ++index) {
      events.push_back(envelope_.chunk(choice_json(index, "delta", delta, nullptr, nullptr)));
    }
    return events;
  }

  Events progress_events(const PromptProgress& progress) override {
    return envelope_.progress(choice_json(0, "delta", Json::object(), nullptr, nullptr), progress);
  }

  Events choice_events(std::size_t index, const Answer& part) override {
    Events events = delta_events(index, part);
    if (!part.stop) {
      return events;
    }
    note_ending(index, part);
    Json last = choice_json(index, "delta", Json::object(), nullptr,
                            finish_reason(*readers_[index].finish()));
    if (std::ranges::all_of(endings_, [](const Answer& each) { return each.stop.has_value(); })) {
      std::ranges::move(envelope_.closing(std::move(last), ending_of_all()),
                        std::back_inserter(events));
    } else {
      events.push_back(envelope_.chunk(std::move(last)));
    }
    return events;
  }

 private:
  Json logprobs_of(const Answer& answer) const {
    Json logprobs;
    if (!answer.logprobs.empty()) {
      logprobs["content"] = logprobs_json(answer.logprobs, *tokenizer_);
    }
    return logprobs;
  }

  Events delta_events(std::size_t index, const Answer& part) {
    Json logprobs = logprobs_of(part);
    Events events;
    const auto send = [&](Json delta) {
      Json choice = choice_json(index, "delta", std::move(delta), std::exchange(logprobs, {}), {});
      events.push_back(envelope_.chunk(std::move(choice), &part.timings));
    };
    for (const OutputEvent& event : readers_[index].read(part)) {
      if (Json delta = delta_json(event, readers_[index]); !delta.is_null()) {
        send(std::move(delta));
      }
    }
    // Tags and text that is held back have log-probabilities too.
    if (!logprobs.is_null()) {
      send({{"content", ""}});
    }
    return events;
  }

  void note_ending(std::size_t index, const Answer& last) {
    Answer& ending = endings_[index];
    ending.timings = last.timings;
    ending.stop = last.stop;
    ending.loop = last.loop;
  }

  // The prompt counts once, as the first choice read it. The first loop is the one reported.
  Answer ending_of_all() const {
    Answer all = endings_.front();
    for (const Answer& other : std::span(endings_).subspan(1)) {
      Timings& sum = all.timings;
      sum.generated_tokens += other.timings.generated_tokens;
      sum.drafted_tokens += other.timings.drafted_tokens;
      sum.accepted_tokens += other.timings.accepted_tokens;
      sum.generation_time += other.timings.generation_time;
      sum.reasoning_tokens =
          sum.reasoning_tokens.value_or(0) + other.timings.reasoning_tokens.value_or(0);
      if (!all.loop) {
        all.loop = other.loop;
        all.stop = other.stop;
      }
    }
    return all;
  }

  const Tokenizer* tokenizer_;
  OpenAiEnvelope envelope_;
  LiveCompletions::Listing listing_;
  std::vector<TurnReader> readers_;
  std::vector<Answer> endings_;  // Without tokens or text.
};

Request read_settings(const Service& service, const JsonFields& fields) {
  Request request = read_request(fields, service.defaults, service.tokenizer, kChatFields);
  const std::int64_t top = fields.integer("top_logprobs", 0, kMostTopLogprobs).value_or(0);
  if (fields.boolean("logprobs", top > 0)) {
    request.top_logprobs = static_cast<std::size_t>(top);
  }
  return request;
}

ReasoningFormat read_reasoning_format(const JsonFields& fields, ReasoningFormat fallback) {
  const std::string name = fields.text("reasoning_format").value_or("");
  try {
    return name.empty() ? fallback : reasoning_format_named(name);
  } catch (const Error& error) {
    fail(error.code(), "'reasoning_format': {}", error.what());
  }
}

// The scheduler sees that their prompts are the same, and reads only one.
std::vector<Request> requests_for_choices(const Request& first, const JsonFields& fields) {
  const std::int64_t count = fields.integer("n", 1, kMostChoices).value_or(1);
  std::vector<Request> requests(
      static_cast<std::size_t>(fields.integer("n_cmpl", 1, kMostChoices).value_or(count)), first);
  for (std::size_t index = 1; index < requests.size(); ++index) {
    requests[index].slot.reset();
    if (std::uint32_t& seed = requests[index].sampling.seed; seed != SamplingOptions::kRandomSeed) {
      seed = static_cast<std::uint32_t>((seed + index) % SamplingOptions::kRandomSeed);
    }
  }
  return requests;
}

}  // namespace

RouteResponse complete_chat(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const JsonFields fields(body);
  Request settings = read_settings(service, fields);
  ChatTurn turn =
      prepare_turn(service, read_chat_request(fields), std::move(settings), find_schema(fields));
  turn.reasoning_format = read_reasoning_format(fields, service.reasoning_format);
  std::vector<Request> requests = requests_for_choices(turn.request, fields);
  const auto wording =
      std::make_shared<ChatWording>(service, fields, std::move(turn), requests.size());
  return complete_choices(service, std::move(requests), http, fields.boolean("stream", false),
                          wording);
}

}  // namespace cairn
