#pragma once

#include <span>

#include "chat/chat_prompt.h"
#include "engine/request.h"
#include "server/json_fields.h"
#include "text/tokenizer.h"

namespace cairn {

// The members that responses of every dialect share.
Json timings_json(const Timings& timings, const MessageMap& messages);
Json usage_json(const Timings& timings);
Json logprobs_json(std::span<const Logprobs> logprobs, const Tokenizer& tokenizer);
// A request's settings under the names of its fields.
Json settings_json(const Request& request);

}  // namespace cairn
