// The routes that llama-server has beyond OpenAI's.

#include <nlohmann/json.hpp>

#include <utility>

#include "server/answer_fields.h"
#include "server/chat_request.h"
#include "server/completion.h"
#include "server/placement_fields.h"
#include "server/reasoning_fields.h"
#include "server/request_fields.h"
#include "server/service.h"
#include "server/status_fields.h"
#include "text/utf8.h"

namespace cairn {
namespace {

std::string_view stop_type(StopReason reason) {
  return reason == StopReason::kEndToken     ? "eos"
         : reason == StopReason::kStopString ? "word"
                                             : "limit";
}

std::string spell(std::span<const Token> tokens, const Tokenizer& tokenizer) {
  std::string bytes;
  for (const Token token : tokens) {
    bytes += tokenizer.piece(token);
  }
  return repair_utf8(bytes);
}

class LlamaWording final : public Wording {
 public:
  LlamaWording(const Service& service, const JsonFields& fields, const Request& request)
      : service_(&service),
        prompt_(request.prompt),
        settings_(settings_json(request)),
        return_tokens_(fields.boolean("return_tokens", false)),
        timings_per_token_(fields.boolean("timings_per_token", false)),
        return_progress_(fields.boolean("return_progress", false)) {}

  std::string whole(const Answer& answer) override {
    Json body = content(answer, return_tokens_);
    add_ending(answer, body);
    return json_text(body);
  }

  Events progress_events(const PromptProgress& progress) override {
    if (!return_progress_) {
      return {};
    }
    Answer nothing;
    nothing.timings.prompt_tokens = progress.total;
    Json event = content(nothing, true);
    event.erase("id_slot");
    event["prompt_progress"] = progress_json(progress);
    return {{json_text(event)}};
  }

  Events events(const Answer& part) override {
    Json event = content(part, true);
    if (timings_per_token_) {
      event["timings"] = timings_json(part.timings, messages());
    }
    Events events = {{json_text(event)}};
    if (part.stop) {
      Answer nothing;
      nothing.timings = part.timings;
      Json last = content(nothing, true);
      add_ending(part, last);
      events.push_back({json_text(last)});
    }
    return events;
  }

 private:
  Json content(const Answer& answer, bool with_tokens) {
    has_new_line_ = has_new_line_ || answer.text.find('\n') != std::string::npos;
    Json body = {{"index", 0},
                 {"content", answer.text},
                 {"tokens", with_tokens ? Json(answer.tokens) : Json::array()},
                 {"id_slot", answer.timings.slot},
                 {"stop", false},
                 {"tokens_predicted", answer.timings.generated_tokens},
                 {"tokens_evaluated", answer.timings.prompt_tokens}};
    if (!answer.logprobs.empty()) {
      body["completion_probabilities"] = logprobs_json(answer.logprobs, service_->tokenizer);
    }
    return body;
  }

  void add_ending(const Answer& answer, Json& body) const {
    body["stop"] = true;
    body["stop_type"] = stop_type(*answer.stop);
    body["stopping_word"] = answer.stop_string;
    body["truncated"] = answer.stop == StopReason::kContextFull;
    add_reasoning_counts(answer.timings, body);
    add_loop_report(answer, service_->tokenizer, body);
    body["has_new_line"] = has_new_line_;
    body["model"] = service_->model_name;
    body["prompt"] = spell(prompt_, service_->tokenizer);
    body["generation_settings"] = settings_;
    body["tokens_cached"] = answer.timings.cached_tokens;
    body["usage"] = usage_json(answer.timings);
    body["timings"] = timings_json(answer.timings, messages());
  }

  const Service* service_;
  std::vector<Token> prompt_;
  Json settings_;
  bool return_tokens_;
  bool timings_per_token_;
  bool return_progress_;
  bool has_new_line_ = false;
};

RouteResponse complete_prompt(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const JsonFields fields(body);
  Request request = read_request(fields, service.defaults, service.tokenizer);
  request.prompt = read_tokens(fields, "prompt", service.tokenizer);
  read_reasoning_tags(fields, service.tokenizer, request);
  const auto wording = std::make_shared<LlamaWording>(service, fields, request);
  return complete(service, std::move(request), http, fields.boolean("stream", false), wording);
}

// A piece that is not whole characters is given as its bytes.
Json token_with_piece(Token token, const Tokenizer& tokenizer) {
  const std::string piece = tokenizer.piece(token);
  const std::vector<unsigned char> bytes(piece.begin(), piece.end());
  return {{"id", token}, {"piece", repair_utf8(piece) == piece ? Json(piece) : Json(bytes)}};
}

RouteResponse tokenize(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const JsonFields fields(body);
  const bool add_special = fields.boolean("add_special", false);
  std::vector<Token> tokens =
      read_tokens(fields, "content", service.tokenizer,
                  {.parse_control = fields.boolean("parse_special", true), .add_bos = add_special});
  if (const std::optional<Token> eos = service.tokenizer.added_eos(); eos && add_special) {
    tokens.push_back(*eos);
  }
  const bool with_pieces = fields.boolean("with_pieces", false);
  Json list = Json::array();
  for (const Token token : tokens) {
    list.push_back(with_pieces ? token_with_piece(token, service.tokenizer) : Json(token));
  }
  return {.body = json_text({{"tokens", std::move(list)}})};
}

RouteResponse detokenize(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const std::vector<Token> tokens =
      read_tokens(JsonFields(body), "tokens", service.tokenizer, {.add_bos = false});
  return {.body = json_text({{"content", spell(tokens, service.tokenizer)}})};
}

RouteResponse apply_template(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const RenderedChat chat = service.chat.render(read_chat_request(JsonFields(body)));
  return {.body = json_text({{"prompt", chat.text.str()}})};
}

Json describe_prefix_cache(const Service& service) {
  const PrefixOptions& options = service.engine.options().prefix;
  const EngineStatus status = service.engine.status();
  return {{"capacity_bytes", status.prefix.capacity_bytes},
          {"checkpoint_every_n_tokens", options.checkpoint_tokens},
          {"boundary_states", options.boundaries},
          {"state_hints", options.hints},
          {"disk", status.store.has_value()}};
}

Json describe_speculation(const DraftOptions& drafting) {
  return {{"types", drafting.names},
          {"tokens_per_step", drafting.most_rows()},
          {"controller", drafting.profit.enabled ? "profit" : "off"}};
}

RouteResponse describe_server(const Service& service, const RouteRequest& /*http*/) {
  const EngineOptions& options = service.engine.options();
  const Json defaults = {{"params", settings_json(service.defaults)}, {"n_ctx", options.context}};
  return {.body = json_text({{"default_generation_settings", defaults},
                             {"total_slots", options.parallel},
                             {"prefix_cache", describe_prefix_cache(service)},
                             {"speculation", describe_speculation(options.drafting)},
                             {"placement", placement_json(service.offload)},
                             {"model_alias", service.model_name},
                             {"model_path", service.file.path().string()},
                             {"modalities", {{"vision", false}, {"audio", false}}},
                             {"chat_template", service.chat.source()},
                             {"bos_token", service.tokenizer.bos_text()},
                             {"eos_token", service.tokenizer.eos_text()},
                             {"build_info", kBuildName}})};
}

RouteResponse report_status(const Service& service, const RouteRequest& /*http*/) {
  return {.body = json_text(status_json(service.engine.status()))};
}

RouteResponse report_health(const Service& /*service*/, const RouteRequest& /*http*/) {
  return {.body = R"({"status":"ok"})"};
}

}  // namespace

void add_llama_routes(const Service& service, std::vector<Route>& routes) {
  const auto add = [&](const char* method, const char* path, auto handle) {
    routes.push_back({method, path, std::bind_front(handle, std::cref(service))});
  };
  add("POST", "/completion", complete_prompt);
  add("POST", "/completions", complete_prompt);
  add("POST", "/tokenize", tokenize);
  add("POST", "/detokenize", detokenize);
  add("POST", "/apply-template", apply_template);
  add("GET", "/props", describe_server);
  add("GET", "/status", report_status);
  add("GET", "/health", report_health);
  add("GET", "/v1/health", report_health);
  add_control_routes(*service.live, routes);
}

}  // namespace cairn
