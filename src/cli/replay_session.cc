#include "cli/replay_session.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

// Servers differ in which of the names wins, so each one that the request uses gets the limit.
void cap_answer(const std::string& route, std::size_t limit, Json& body) {
  std::vector<const char*> names;
  for (const char* name :
       {"max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"}) {
    if (const auto own = body.find(name); own != body.end()) {
      names.push_back(name);
      limit = own->is_number_unsigned() ? std::min(limit, own->get<std::size_t>()) : limit;
    }
  }
  if (names.empty() && !route.ends_with("/systemone")) {
    names.push_back(route.ends_with("/responses")    ? "max_output_tokens"
                    : route.ends_with("/completion") ? "n_predict"
                                                     : "max_tokens");
  }
  for (const char* name : names) {
    body[name] = limit;
  }
}

// OpenAI's streams carry no counts unless asked.
void ask_for_usage(const std::string& route, Json& body) {
  if (route.ends_with("/completions") && body.value("stream", Json()) == Json(true)) {
    Json& options = body["stream_options"];
    if (options.is_null() || options.is_object()) {
      options["include_usage"] = true;
    }
  }
}

}  // namespace

ReplaySession::ReplaySession(ReplayOptions options)
    : options_(std::move(options)), client_(options_.url, options_.api_key) {}

ReplayedRequest ReplaySession::send(const TracedRequest& request) {
  Json body = parse_json_object(request.body);
  if (!options_.model.empty()) {
    body["model"] = options_.model;
  }
  if (options_.max_tokens) {
    cap_answer(request.route, *options_.max_tokens, body);
  }
  ask_for_usage(request.route, body);
  const ServerReply reply = client_.post(request.route, json_text(body));
  if (reply.status == 401) {
    fail(ErrorCode::kNetwork, "the server wants a valid key; give it with --api-key");
  }
  ReplayedRequest result{.line = request.line,
                         .route = request.route,
                         .usage = read_usage(reply),
                         .seconds = reply.seconds};
  if (result.usage.error.empty()) {
    result.reusable_tokens = count_reusable(result, body);
  }
  return result;
}

std::optional<std::size_t> ReplaySession::count_reusable(const ReplayedRequest& result,
                                                         const Json& body) {
  const std::optional<std::vector<Token>> tokens = prompt_tokens(result.route, body);
  if (!tokens || tokens->empty()) {
    return std::nullopt;
  }
  const std::size_t length = result.usage.prompt_tokens.value_or(tokens->size());
  if (length != tokens->size()) {
    spdlog::warn("line {}: /tokenize gives {} tokens for a prompt of {}, so 'reusable' is inexact",
                 result.line, tokens->size(), length);
  }
  const Json salt = body.value("cache_salt", Json());
  const std::size_t common = seen_.add(salt.is_string() ? salt.get<std::string>() : "", *tokens);
  return std::min(common, std::max<std::size_t>(length, 1) - 1);
}

std::optional<std::vector<Token>> ReplaySession::prompt_tokens(const std::string& route,
                                                               const Json& body) {
  Json prompt = body.value("prompt", Json());
  if (route.ends_with("/chat/completions")) {
    prompt = ask("/apply-template", body, "prompt");
  } else if (route.ends_with("/messages")) {
    prompt = ask("/v1/messages/apply-template", body, "prompt");
  } else if (route.ends_with("/responses")) {
    prompt = ask("/v1/responses/apply-template", body, "prompt");
  }
  if (prompt.is_null()) {
    return std::nullopt;
  }
  Json question = {{"content", std::move(prompt)}, {"add_special", true}, {"parse_special", true}};
  if (body.contains("model")) {
    question["model"] = body["model"];  // A router picks the tokenizer by it.
  }
  const Json ids = ask("/tokenize", question, "tokens");
  if (!ids.is_array() ||
      !std::all_of(ids.begin(), ids.end(), [](const Json& id) { return id.is_number_integer(); })) {
    return std::nullopt;
  }
  return ids.get<std::vector<Token>>();
}

// Null when the server does not give that member.
Json ReplaySession::ask(const std::string& route, const Json& body, const char* member) {
  if (lacking_routes_.contains(route)) {
    return nullptr;
  }
  try {
    const ServerReply reply = client_.post(route, json_text(body));
    if (reply.status == 404 || reply.status == 405 || reply.status == 501) {
      lacking_routes_.insert(route);
      spdlog::warn("the server has no {}, so the most that it could reuse is unknown", route);
    }
    return reply.status == 200 ? parse_json_object(reply.body).value(member, Json()) : Json();
  } catch (const Error& error) {
    spdlog::warn("{} failed: {}", route, error.what());
    return nullptr;
  }
}

}  // namespace cairn
