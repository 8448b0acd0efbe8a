#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "cli/replay_client.h"

namespace cairn {

// What a server said of one request's prompt. A count that it did not give is absent.
struct PromptUsage {
  std::optional<std::size_t> prompt_tokens = {};
  std::optional<std::size_t> reused_tokens = {};
  std::string miss_reason = {};
  std::string error = {};  // Empty when the request succeeded.
};

// Reads a body or a stream of events in the dialects of OpenAI, Anthropic and llama.cpp.
PromptUsage read_usage(const ServerReply& reply);

}  // namespace cairn
