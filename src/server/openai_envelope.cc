#include "server/openai_envelope.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "server/answer_fields.h"
#include "server/reasoning_fields.h"
#include "server/request_id.h"

namespace cairn {
namespace {

bool wants_usage(const JsonFields& fields) {
  const Json* options = fields.object("stream_options");
  return options != nullptr && JsonFields(*options).boolean("include_usage", false);
}

}  // namespace

OpenAiEnvelope::OpenAiEnvelope(const Service& service, const JsonFields& fields, const Names& names,
                               const MessageMap& messages)
    : service_(&service),
      messages_(&messages),
      names_(names),
      id_(random_id(names.id_prefix)),
      include_usage_(wants_usage(fields)),
      timings_per_token_(fields.boolean("timings_per_token", false)),
      return_progress_(fields.boolean("return_progress", false)) {}

std::string OpenAiEnvelope::whole(Json choices, const Answer& ending) const {
  Json body = wrap(names_.object, std::move(choices));
  body["usage"] = usage_json(ending.timings);
  add_ending(ending, body);
  return json_text(body);
}

Events OpenAiEnvelope::closing(Json choice, const Answer& ending) const {
  Events events;
  Json last = wrap(names_.chunk_object, Json::array({std::move(choice)}));
  if (include_usage_) {
    events.push_back({json_text(last)});
    last["choices"].clear();
    last["usage"] = usage_json(ending.timings);
  }
  add_ending(ending, last);
  events.push_back({json_text(last)});
  events.push_back({"[DONE]"});
  return events;
}

Event OpenAiEnvelope::chunk(Json choice, const Timings* timings) const {
  Json body = wrap(names_.chunk_object, Json::array({std::move(choice)}));
  if (timings != nullptr && timings_per_token_) {
    body["timings"] = timings_json(*timings, *messages_);
  }
  return {json_text(body)};
}

Events OpenAiEnvelope::progress(Json empty_choice, const PromptProgress& progress) const {
  if (!return_progress_) {
    return {};
  }
  Json body = wrap(names_.chunk_object, Json::array({std::move(empty_choice)}));
  body["prompt_progress"] = progress_json(progress);
  return {{json_text(body)}};
}

Json OpenAiEnvelope::wrap(std::string_view object, Json choices) const {
  return {{"id", id_},
          {"object", object},
          {"created", created_},
          {"model", service_->model_name},
          {"system_fingerprint", kBuildName},
          {"choices", std::move(choices)}};
}

void OpenAiEnvelope::add_ending(const Answer& ending, Json& body) const {
  add_loop_report(ending, service_->tokenizer, body);
  body["timings"] = timings_json(ending.timings, *messages_);
}

Json choice_json(std::size_t index, const char* member, Json content, Json logprobs,
                 const char* finish_reason) {
  return {{"index", index},
          {member, std::move(content)},
          {"logprobs", std::move(logprobs)},
          {"finish_reason", finish_reason != nullptr ? Json(finish_reason) : Json()}};
}

}  // namespace cairn
