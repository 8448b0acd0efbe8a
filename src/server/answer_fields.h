#pragma once

#include <optional>
#include <span>

#include "chat/chat_prompt.h"
#include "engine/generation.h"
#include "engine/request.h"
#include "server/cache_miss.h"
#include "server/json_fields.h"
#include "text/tokenizer.h"

namespace cairn {

// The members that responses of every dialect share.
Json timings_json(const Timings& timings, const MessageMap& messages);
Json miss_json(const std::optional<CacheMiss>& miss);
Json progress_json(const PromptProgress& progress);
Json usage_json(const Timings& timings);
Json logprobs_json(std::span<const Logprobs> logprobs, const Tokenizer& tokenizer);
// A request's settings under the names of its fields.
Json settings_json(const Request& request);

}  // namespace cairn
