#pragma once

#include <cstddef>
#include <ctime>
#include <string>
#include <string_view>

#include "chat/chat_prompt.h"
#include "engine/request.h"
#include "server/completion.h"
#include "server/json_fields.h"
#include "server/service.h"

namespace cairn {

// What surrounds the choices of an OpenAI completion, chat or text. It borrows the service and the
// messages.
class OpenAiEnvelope {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  OpenAiEnvelope(const Service& service, const JsonFields& fields, const Names& names,
                 const MessageMap& messages);

  const std::string& id() const { return id_; }

  // In these two, `ending` has the counts and the loop report of the whole request.
  std::string whole(Json choices, const Answer& ending) const;
  // The chunk of the last choice to finish, the usage if the client asked for it, and [DONE].
  Events closing(Json choice, const Answer& ending) const;

  // It has `timings` if they are given and the client asked for them in every chunk.
  Event chunk(Json choice, const Timings* timings = nullptr) const;
  // A chunk of `empty_choice` with the progress, if the client asked for it.
  Events progress(Json empty_choice, const PromptProgress& progress) const;

 private:
  Json wrap(std::string_view object, Json choices) const;
  void add_ending(const Answer& ending, Json& body) const;

  const Service* service_;
  const MessageMap* messages_;
  Names names_;
  std::string id_;
  std::time_t created_ = std::time(nullptr);
  bool include_usage_;
  bool timings_per_token_;
  bool return_progress_;
};

// `member` is text, message or delta. `finish_reason` is null until the choice ends.
Json choice_json(std::size_t index, const char* member, Json content, Json logprobs,
                 const char* finish_reason);

}  // namespace cairn
