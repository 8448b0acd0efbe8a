#include "server/anthropic_wording.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "chat/chat_json.h"
#include "server/answer_fields.h"
#include "server/reasoning_fields.h"
#include "server/request_id.h"

namespace cairn {
namespace {

using Kind = OutputEvent::Kind;

// The API requires a signature on each thinking block. Cairn never checks one.
constexpr const char* kSignature = "Y2Fpcm4=";

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

std::string_view stop_reason(TurnFinish finish) {
  switch (finish) {
    case TurnFinish::kStopString:
      return "stop_sequence";
    case TurnFinish::kToolCalls:
      return "tool_use";
    case TurnFinish::kContextFull:
      return "model_context_window_exceeded";
    case TurnFinish::kMaxTokens:
    case TurnFinish::kLoop:
      return "max_tokens";
    case TurnFinish::kEndOfTurn:
      break;
  }
  return "end_turn";
}

// Clients add up the three input counts.
Json anthropic_usage(const Timings& timings) {
  Json usage = {{"input_tokens", timings.computed_prompt_tokens()},
                {"cache_creation_input_tokens", 0},
                {"cache_read_input_tokens", timings.cached_tokens},
                {"output_tokens", timings.generated_tokens}};
  if (timings.reasoning_tokens) {
    usage["output_tokens_details"] = {{"thinking_tokens", *timings.reasoning_tokens}};
  }
  return usage;
}

Event named_event(const char* type, const Json& members = Json::object()) {
  Json data = {{"type", type}};
  data.update(members);
  return {json_text(data), type};
}

// A whole answer is built by the same steps as a stream, so the two agree.
class AnthropicWording final : public Wording {
 public:
  AnthropicWording(const Service& service, const ChatTurn& turn)
      : Wording(turn.messages),
        service_(&service),
        reader_(service, turn, "toolu_"),
        prompt_tokens_(turn.request.prompt.size()) {}

  std::string whole(const Answer& answer) override {
    read(answer);
    Json body = message(answer.timings);
    body.update(ending(answer));
    add_reports(answer, body);
    return json_text(body);
  }

  // The cache has not been asked yet, so all of the prompt counts as input until the last delta.
  Events opening() override {
    Timings timings;
    timings.prompt_tokens = prompt_tokens_;
    return {named_event("message_start", {{"message", message(timings)}})};
  }

  Events events(const Answer& part) override {
    read(part);
    if (part.stop) {
      Json last = {{"delta", ending(part)}, {"usage", anthropic_usage(part.timings)}};
      add_reports(part, last);
      unsent_.push_back(named_event("message_delta", last));
      unsent_.push_back(named_event("message_stop"));
    }
    return std::exchange(unsent_, {});
  }

  Events heartbeat() override { return {named_event("ping")}; }

  Events failed(const Failure& failure) override {
    return {{anthropic_error(failure).body, "error"}};
  }

 private:
  Json message(const Timings& timings) const {
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", service_->model_name},
            {"content", blocks_},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr},
            {"usage", anthropic_usage(timings)}};
  }

  Json ending(const Answer& last) const {
    const TurnFinish finish = *reader_.finish();
    return {{"stop_reason", stop_reason(finish)},
            {"stop_sequence", finish == TurnFinish::kStopString ? Json(last.stop_string) : Json()}};
  }

  void add_reports(const Answer& last, Json& body) const {
    body["timings"] = timings_json(last.timings, messages());
    add_loop_report(last, service_->tokenizer, body);
  }

  void read(const Answer& part) {
    for (const OutputEvent& event : reader_.read(part)) {
      switch (event.kind) {
        case Kind::kReasoning:
          open_block(event.kind, {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}});
          add_text("thinking_delta", "thinking", event.text);
          break;
        case Kind::kContent:
          open_block(event.kind, {{"type", "text"}, {"text", ""}});
          add_text("text_delta", "text", event.text);
          break;
        case Kind::kCallStart:
          open_block(event.kind, {{"type", "tool_use"},
                                  {"id", reader_.call_id(event.call)},
                                  {"name", event.text},
                                  {"input", Json::object()}});
          break;
        case Kind::kArguments:
          send_delta("input_json_delta", "partial_json", event.text);
          break;
        case Kind::kCallEnd:
          blocks_.back()["input"] =
              lenient_arguments(reader_.output().calls.at(event.call).arguments);
          close_block();
          break;
      }
    }
    if (part.stop) {
      close_block();
    }
  }

  // Does nothing if a block of this kind is open.
  void open_block(Kind kind, const Json& block) {
    if (open_ == kind) {
      return;
    }
    close_block();
    open_ = kind;
    unsent_.push_back(
        named_event("content_block_start", {{"index", blocks_.size()}, {"content_block", block}}));
    blocks_.push_back(block);
  }

  void close_block() {
    if (open_ == Kind::kReasoning) {
      add_text("signature_delta", "signature", kSignature);
    }
    if (std::exchange(open_, std::nullopt)) {
      unsent_.push_back(named_event("content_block_stop", {{"index", blocks_.size() - 1}}));
    }
  }

  void add_text(const char* delta_type, const char* member, const std::string& text) {
    blocks_.back()[member].get_ref<std::string&>() += text;
    send_delta(delta_type, member, text);
  }

  void send_delta(const char* type, const char* member, const std::string& text) {
    unsent_.push_back(
        named_event("content_block_delta",
                    {{"index", blocks_.size() - 1}, {"delta", {{"type", type}, {member, text}}}}));
  }

  const Service* service_;
  TurnReader reader_;
  std::size_t prompt_tokens_;
  std::string id_ = random_id("msg_");
  Json blocks_ = Json::array();
  std::optional<Kind> open_;  // What began the last block, until it is closed.
  Events unsent_;
};

}  // namespace

std::shared_ptr<Wording> make_anthropic_wording(const Service& service, const ChatTurn& turn) {
  return std::make_shared<AnthropicWording>(service, turn);
}

RouteResponse anthropic_error(const Failure& failure) {
  // Claude Code reads the numbers out of these very words, and shortens its history by them.
  const std::string message =
      failure.overflow ? fmt::format("prompt is too long: {} tokens > {} maximum",
                                     failure.overflow->prompt_tokens, failure.overflow->context)
                       : failure.message;
  const Json error = {{"type", error_type(failure.status)}, {"message", message}};
  return {failure.status, json_text({{"type", "error"}, {"error", error}})};
}

}  // namespace cairn
