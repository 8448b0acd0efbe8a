#pragma once

#include <nlohmann/json.hpp>

#include <initializer_list>
#include <optional>
#include <string_view>

#include "chat/conversation.h"
#include "server/chat_turn.h"
#include "server/json_fields.h"
#include "server/route.h"
#include "server/service.h"

namespace cairn {

// A request of the Messages or the Responses API, with its dialect taken off.
struct DialectChat {
  // Takes the members of `body` that every completion route shares: all but `own_names`.
  DialectChat(const Json& body, std::initializer_list<std::string_view> own_names);

  Conversation conversation;
  Json settings = Json::object();  // For read_request().
  std::optional<Json> schema;      // Of the answer.
};

// These throw kInvalidArgument or kUnsupported.
ChatTurn prepare_turn(const Service& service, DialectChat chat);
std::size_t count_prompt_tokens(const Service& service, const DialectChat& chat);
// In the shape of /apply-template.
RouteResponse show_prompt(const Service& service, const DialectChat& chat);

// Throws kUnsupported.
[[noreturn]] void refuse_attachment(std::string_view type);

}  // namespace cairn
