// OpenAI's Chat Completions, Completions and Models.

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <random>
#include <utility>

#include "server/answer_fields.h"
#include "server/chat_request.h"
#include "server/completion.h"
#include "server/reasoning_fields.h"
#include "server/request_fields.h"
#include "server/service.h"
#include "text/utf8.h"

namespace cairn {
namespace {

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

bool wants_usage(const JsonFields& fields) {
  const Json* options = fields.object("stream_options");
  return options != nullptr && JsonFields(*options).boolean("include_usage", false);
}

Json finish_reason(const Answer& answer) {
  if (!answer.stop) {
    return nullptr;
  }
  const bool ended = answer.stop == StopReason::kEndToken || answer.stop == StopReason::kStopString;
  return ended ? "stop" : "length";
}

// The envelope and the order of events, which both kinds of completion share.
class OpenAiWording : public Wording {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  OpenAiWording(const Service& service, const JsonFields& fields, const Names& names,
                MessageMap messages = {})
      : Wording(std::move(messages)),
        service_(&service),
        names_(names),
        id_(random_id(names.id_prefix)),
        include_usage_(wants_usage(fields)),
        timings_per_token_(fields.boolean("timings_per_token", false)) {}

  std::string whole(const Answer& answer) override {
    Json body = envelope(names_.object, choice(answer, false));
    body["usage"] = usage_json(answer.timings);
    add_loop_report(answer, tokenizer(), body);
    body["timings"] = timings_json(answer.timings, messages());
    return json_text(body);
  }

  Events events(const Answer& part) override {
    Events events;
    if (!part.text.empty() || !part.logprobs.empty()) {
      Answer content = part;
      content.stop.reset();
      Json event = chunk(choice(content, true));
      if (timings_per_token_) {
        event["timings"] = timings_json(part.timings, messages());
      }
      events.push_back({json_text(event)});
    }
    if (part.stop) {
      Answer ending;
      ending.stop = part.stop;
      Json last = chunk(choice(ending, true));
      if (include_usage_) {
        events.push_back({json_text(last)});
        last["choices"].clear();
        last["usage"] = usage_json(part.timings);
      }
      add_loop_report(part, tokenizer(), last);
      last["timings"] = timings_json(part.timings, messages());
      events.push_back({json_text(last)});
      events.push_back({"[DONE]"});
    }
    return events;
  }

  // Until the response has gone out.
  void list_as_live(std::shared_ptr<ReasoningControl> control) {
    listing_ = service_->live->add(id_, std::move(control));
  }

 protected:
  const Tokenizer& tokenizer() const { return service_->tokenizer; }
  Json chunk(Json choice) const { return envelope(names_.chunk_object, std::move(choice)); }

  static Json make_choice(const char* member, Json content, Json logprobs, const Answer& answer) {
    return {{"index", 0},
            {member, std::move(content)},
            {"logprobs", std::move(logprobs)},
            {"finish_reason", finish_reason(answer)}};
  }

 private:
  virtual Json choice(const Answer& answer, bool streamed) = 0;

  Json envelope(std::string_view object, Json choice) const {
    return {{"id", id_},
            {"object", object},
            {"created", created_},
            {"model", service_->model_name},
            {"system_fingerprint", kBuildName},
            {"choices", Json::array({std::move(choice)})}};
  }

  const Service* service_;
  Names names_;
  std::string id_;
  LiveCompletions::Listing listing_;
  std::time_t created_ = std::time(nullptr);
  bool include_usage_;
  bool timings_per_token_;
};

class ChatWording final : public OpenAiWording {
 public:
  ChatWording(const Service& service, const JsonFields& fields, MessageMap messages)
      : OpenAiWording(service, fields, {"chatcmpl", "chat.completion", "chat.completion.chunk"},
                      std::move(messages)) {}

  Events opening() override {
    return {{json_text(chunk(make_choice("delta", message(""), nullptr, {})))}};
  }

 private:
  static Json message(const std::string& text) {
    return {{"role", "assistant"}, {"content", text}};
  }

  Json choice(const Answer& answer, bool streamed) override {
    Json logprobs;
    if (!answer.logprobs.empty()) {
      logprobs["content"] = logprobs_json(answer.logprobs, tokenizer());
    }
    if (!streamed) {
      return make_choice("message", message(answer.text), std::move(logprobs), answer);
    }
    Json delta = answer.stop ? Json::object() : Json{{"content", answer.text}};
    return make_choice("delta", std::move(delta), std::move(logprobs), answer);
  }
};

class TextWording final : public OpenAiWording {
 public:
  TextWording(const Service& service, const JsonFields& fields)
      : OpenAiWording(service, fields, {"cmpl", "text_completion", "text_completion"}) {}

 private:
  Json choice(const Answer& answer, bool /*streamed*/) override {
    Json logprobs;
    for (const Logprobs& position : answer.logprobs) {
      Json top = Json::object();
      for (const ScoredToken& entry : position.top) {
        top.emplace(name_of(entry.token), entry.score);
      }
      logprobs["tokens"].push_back(name_of(position.chosen.token));
      logprobs["token_logprobs"].push_back(position.chosen.score);
      logprobs["top_logprobs"].push_back(std::move(top));
      logprobs["text_offset"].push_back(characters_);
      characters_ +=
          std::ranges::count_if(tokenizer().piece(position.chosen.token, ControlTokens::kHide),
                                [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
    }
    // llama-server's clients read this member instead.
    if (!answer.logprobs.empty()) {
      logprobs["content"] = logprobs_json(answer.logprobs, tokenizer());
    }
    return make_choice("text", answer.text, std::move(logprobs), answer);
  }

  // Names are keys here, so parts of characters must not all become U+FFFD.
  std::string name_of(Token token) const {
    std::string piece = tokenizer().piece(token);
    if (repair_utf8(piece) == piece) {
      return piece;
    }
    std::string name = "bytes:";
    for (const unsigned char byte : piece) {
      name += fmt::format("\\x{:02x}", byte);
    }
    return name;
  }

  std::ptrdiff_t characters_ = 0;
};

RouteResponse complete_chat(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const JsonFields fields(body);
  Request request = read_request(fields, service.defaults, service.tokenizer);
  const std::int64_t top = fields.integer("top_logprobs", 0, kMostTopLogprobs).value_or(0);
  if (fields.boolean("logprobs", top > 0)) {
    request.top_logprobs = static_cast<std::size_t>(top);
  }
  PreparedChat chat = service.chat.prepare(read_chat_request(fields));
  follow_chat_output(service.chat, chat, request);
  request.prompt = std::move(chat.prompt.tokens);
  request.cache.hints = std::move(chat.prompt.hints);
  const auto wording =
      std::make_shared<ChatWording>(service, fields, std::move(chat.prompt.messages));
  wording->list_as_live(request.reasoning.control);
  return complete(service, std::move(request), http, fields.boolean("stream", false), wording);
}

RouteResponse complete_text(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const JsonFields fields(body);
  Request request = read_request(fields, service.defaults, service.tokenizer);
  if (const std::optional<std::int64_t> top = fields.integer("logprobs", 0, kMostTopLogprobs)) {
    request.top_logprobs = static_cast<std::size_t>(*top);
  }
  request.prompt = read_tokens(fields, "prompt", service.tokenizer);
  read_reasoning_tags(fields, service.tokenizer, request);
  return complete(service, std::move(request), http, fields.boolean("stream", false),
                  std::make_shared<TextWording>(service, fields));
}

RouteResponse list_models(const Service& service, const RouteRequest& /*http*/) {
  std::size_t parameters = 0;
  for (const Tensor& tensor : service.file.tensors()) {
    parameters += tensor.rows() * tensor.columns();
  }
  const Json meta = {{"n_vocab", service.tokenizer.size()},
                     {"n_ctx", service.engine.options().context},
                     {"n_ctx_train", service.program.trained_context},
                     {"n_embd", service.program.width},
                     {"n_params", parameters},
                     {"size", service.file.size_bytes()}};
  const Json model = {{"id", service.model_name},
                      {"object", "model"},
                      {"created", service.started},
                      {"owned_by", "cairn"},
                      {"meta", meta}};
  // TypeSafe's clients read the same route, and want the model in their own form.
  const Json named = {
      {"name", service.model_name},
      {"description", fmt::format("A {} model, served by Cairn", service.program.architecture)},
      {"release_date", fmt::format("{:%F}", fmt::gmtime(service.started))}};
  return {
      .body = json_text(
          {{"object", "list"}, {"data", Json::array({model})}, {"models", Json::array({named})}})};
}

}  // namespace

void add_openai_routes(const Service& service, std::vector<Route>& routes) {
  const auto add = [&](const char* method, const char* path, auto handle) {
    routes.push_back({method, path, std::bind_front(handle, std::cref(service))});
  };
  add("POST", "/v1/chat/completions", complete_chat);
  add("POST", "/chat/completions", complete_chat);
  add("POST", "/v1/completions", complete_text);
  add("GET", "/v1/models", list_models);
  add("GET", "/models", list_models);
}

}  // namespace cairn
