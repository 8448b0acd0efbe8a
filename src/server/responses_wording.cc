#include "server/responses_wording.h"

#include <nlohmann/json.hpp>

#include <ctime>
#include <utility>

#include "server/answer_fields.h"
#include "server/error_response.h"
#include "server/reasoning_fields.h"
#include "server/request_id.h"

namespace cairn {
namespace {

using Kind = OutputEvent::Kind;

// Codex knows an overflow by this.
constexpr const char* kOverflowCode = "context_length_exceeded";

// How one kind of item spells its text.
struct ItemForm {
  const char* type;
  const char* id_prefix;
  const char* text_events;  // What stands between "response." and ".delta" or ".done".
  const char* text_member;
  bool has_part;  // Whether the text lies in a content part, or in the item itself.
};

constexpr ItemForm kReasoning{"reasoning", "rs_", "reasoning_text", "text", true};
constexpr ItemForm kMessage{"message", "msg_", "output_text", "text", true};
constexpr ItemForm kFunctionCall{"function_call", "fc_", "function_call_arguments", "arguments",
                                 false};
constexpr ItemForm kCustomCall{"custom_tool_call", "ctc_", "custom_tool_call_input", "input",
                               false};

Json responses_usage(const Timings& timings) {
  return {{"input_tokens", timings.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", timings.cached_tokens}}},
          {"output_tokens", timings.generated_tokens},
          {"output_tokens_details", {{"reasoning_tokens", timings.reasoning_tokens.value_or(0)}}},
          {"total_tokens", timings.prompt_tokens + timings.generated_tokens}};
}

bool is_cut_off(TurnFinish finish) {
  return finish == TurnFinish::kMaxTokens || finish == TurnFinish::kContextFull ||
         finish == TurnFinish::kLoop;
}

const char* status_name(bool is_whole) {
  return is_whole ? "completed" : "incomplete";
}

// A whole answer is built by the same steps as a stream, so the two agree.
class ResponsesWording final : public Wording {
 public:
  ResponsesWording(const Service& service, const ChatTurn& turn, ResponsesTools tools,
                   const Json& echo)
      : Wording(turn.messages),
        service_(&service),
        reader_(service, turn),
        tools_(std::move(tools)),
        response_({{"id", random_id("resp_")},
                   {"object", "response"},
                   {"created_at", std::time(nullptr)},
                   {"status", "in_progress"},
                   {"model", service.model_name},
                   {"output", Json::array()},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"usage", nullptr},
                   {"store", false},
                   {"truncation", "disabled"}}) {
    response_.update(echo);
  }

  std::string whole(const Answer& answer) override {
    read(answer);
    return json_text(response_);
  }

  Events opening() override {
    send_response("created");
    return heartbeat();
  }

  Events events(const Answer& part) override {
    read(part);
    if (part.stop) {
      send_response(response_["status"].get<std::string>());
    }
    return std::exchange(unsent_, {});
  }

  // Codex's idle timer ignores comments.
  Events heartbeat() override {
    send_response("in_progress");
    return std::exchange(unsent_, {});
  }

  Events failed(const Failure& failure) override {
    const char* code = failure.status < 500 ? "invalid_prompt" : "server_error";
    response_["status"] = "failed";
    response_["error"] = {{"code", failure.overflow ? kOverflowCode : code},
                          {"message", failure.message}};
    send_response("failed");
    return std::exchange(unsent_, {});
  }

 private:
  void read(const Answer& part) {
    for (const OutputEvent& event : reader_.read(part)) {
      switch (event.kind) {
        case Kind::kReasoning:
          open_item(kReasoning, {{"summary", Json::array()}, {"content", Json::array()}});
          add_text(event.text);
          break;
        case Kind::kContent:
          open_item(kMessage, {{"role", "assistant"}, {"content", Json::array()}});
          add_text(event.text);
          break;
        case Kind::kCallStart:
          open_call(tools_.find(event.text), reader_.call_id(event.call));
          break;
        case Kind::kArguments:
          if (form_ == &kFunctionCall) {
            add_text(event.text);
          }
          break;
        case Kind::kCallEnd:
          if (form_ == &kCustomCall) {
            add_text(custom_input(reader_.output().calls.at(event.call).arguments));
          }
          close_item(event.status != CallStatus::kCutOff);
          break;
      }
    }
    if (part.stop) {
      finish(part);
    }
  }

  void finish(const Answer& last) {
    const bool is_whole = !is_cut_off(*reader_.finish());
    close_item(is_whole);
    response_["status"] = status_name(is_whole);
    if (is_whole) {
      response_["completed_at"] = std::time(nullptr);
    } else {
      response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    }
    response_["usage"] = responses_usage(last.timings);
    response_["timings"] = timings_json(last.timings, messages());
    add_loop_report(last, service_->tokenizer, response_);
  }

  void open_call(const ClientTool& tool, const std::string& call_id) {
    const ItemForm& form = tool.is_custom ? kCustomCall : kFunctionCall;
    Json members = {{"call_id", call_id}, {"name", tool.name}, {form.text_member, ""}};
    if (!tool.group.empty()) {
      members["namespace"] = tool.group;
    }
    open_item(form, members);
  }

  // Does nothing if an item of this form is open.
  void open_item(const ItemForm& form, const Json& members) {
    if (form_ == &form) {
      return;
    }
    close_item(true);
    form_ = &form;
    item_ = {{"id", random_id(form.id_prefix)}, {"type", form.type}, {"status", "in_progress"}};
    item_.update(members);
    send_item("output_item.added");
    if (form.has_part) {
      send_within_item("content_part.added", {{"part", content_part()}});
    }
  }

  void add_text(const std::string& text) {
    text_ += text;
    send_text("delta", {{"delta", text}});
  }

  void close_item(bool is_whole) {
    if (form_ == nullptr) {
      return;
    }
    Json done = {{form_->text_member, text_}};
    if (form_ == &kFunctionCall) {
      done["name"] = item_["name"];
    }
    send_text("done", std::move(done));
    if (form_->has_part) {
      item_["content"].push_back(content_part());
      send_within_item("content_part.done", {{"part", content_part()}});
    } else {
      item_[form_->text_member] = text_;
    }
    item_["status"] = status_name(is_whole);
    send_item("output_item.done");
    response_["output"].push_back(std::exchange(item_, {}));
    form_ = nullptr;
    text_.clear();
  }

  Json content_part() const {
    Json part = {{"type", form_->text_events}, {"text", text_}};
    if (form_ == &kMessage) {
      part["annotations"] = Json::array();
    }
    return part;
  }

  void send_text(std::string_view stage, Json members) {
    if (form_ == &kMessage) {
      members["logprobs"] = Json::array();
    }
    send_within_item(fmt::format("{}.{}", form_->text_events, stage), std::move(members));
  }

  void send_within_item(std::string_view type, Json members) {
    members["item_id"] = item_["id"];
    members["output_index"] = response_["output"].size();
    if (form_->has_part) {
      members["content_index"] = 0;
    }
    send(type, members);
  }

  void send_item(std::string_view type) {
    send(type, {{"output_index", response_["output"].size()}, {"item", item_}});
  }

  void send_response(std::string_view type) { send(type, {{"response", response_}}); }

  void send(std::string_view type, const Json& members) {
    std::string name = fmt::format("response.{}", type);
    Json data = {{"type", name}, {"sequence_number", sequence_number_++}};
    data.update(members);
    unsent_.push_back({json_text(data), std::move(name)});
  }

  const Service* service_;
  TurnReader reader_;
  ResponsesTools tools_;
  Json response_;                   // Its output holds the items that are done.
  const ItemForm* form_ = nullptr;  // These three are of the open item, if there is one.
  Json item_;
  std::string text_;
  std::size_t sequence_number_ = 0;
  Events unsent_;
};

}  // namespace

std::shared_ptr<Wording> make_responses_wording(const Service& service, const ChatTurn& turn,
                                                ResponsesTools tools, const Json& echo) {
  return std::make_shared<ResponsesWording>(service, turn, std::move(tools), echo);
}

RouteResponse responses_error(const Failure& failure) {
  RouteResponse response = error_response(failure);
  Json body = parse_json_object(response.body);
  Json& error = body["error"];
  // In this API a code is a word, not the status.
  error["code"] = failure.overflow ? Json(kOverflowCode) : Json();
  error["param"] = failure.overflow ? Json("input") : Json();
  response.body = json_text(body);
  return response;
}

}  // namespace cairn
