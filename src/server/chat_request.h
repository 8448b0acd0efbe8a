#pragma once

#include "chat/conversation.h"
#include "server/json_fields.h"

namespace cairn {

// The conversation in a Chat Completions request. Throws kInvalidArgument.
Conversation read_chat_request(const JsonFields& request);

}  // namespace cairn
