// OpenAI's Completions and Models, and the list of its routes.

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <utility>

#include "server/answer_fields.h"
#include "server/chat_completions.h"
#include "server/completion.h"
#include "server/openai_envelope.h"
#include "server/reasoning_fields.h"
#include "server/request_fields.h"
#include "server/service.h"
#include "text/utf8.h"

namespace cairn {
namespace {

const char* finish_reason(StopReason stop) {
  return stop == StopReason::kEndToken || stop == StopReason::kStopString ? "stop" : "length";
}

class TextWording final : public Wording {
 public:
  TextWording(const Service& service, const JsonFields& fields)
      : tokenizer_(&service.tokenizer),
        envelope_(service, fields, {"cmpl-", "text_completion", "text_completion"}, messages()) {}

  std::string whole(const Answer& answer) override {
    Json choice =
        choice_json(0, "text", answer.text, logprobs_of(answer), finish_reason(*answer.stop));
    return envelope_.whole(Json::array({std::move(choice)}), answer);
  }

  Events progress_events(const PromptProgress& progress) override {
    return envelope_.progress(choice_json(0, "text", "", nullptr, nullptr), progress);
  }

  Events events(const Answer& part) override {
    Events events;
    if (!part.text.empty() || !part.logprobs.empty()) {
      events.push_back(envelope_.chunk(
          choice_json(0, "text", part.text, logprobs_of(part), nullptr), &part.timings));
    }
    if (part.stop) {
      Json last = choice_json(0, "text", "", nullptr, finish_reason(*part.stop));
      std::ranges::move(envelope_.closing(std::move(last), part), std::back_inserter(events));
    }
    return events;
  }

 private:
  Json logprobs_of(const Answer& answer) {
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
          std::ranges::count_if(tokenizer_->piece(position.chosen.token, ControlTokens::kHide),
                                [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
    }
    // llama-server's clients read this member instead.
    if (!answer.logprobs.empty()) {
      logprobs["content"] = logprobs_json(answer.logprobs, *tokenizer_);
    }
    return logprobs;
  }

  // Names are keys here, so parts of characters must not all become U+FFFD.
  std::string name_of(Token token) const {
    std::string piece = tokenizer_->piece(token);
    if (repair_utf8(piece) == piece) {
      return piece;
    }
    std::string name = "bytes:";
    for (const unsigned char byte : piece) {
      name += fmt::format("\\x{:02x}", byte);
    }
    return name;
  }

  const Tokenizer* tokenizer_;
  OpenAiEnvelope envelope_;
  std::ptrdiff_t characters_ = 0;
};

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
