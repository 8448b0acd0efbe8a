#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "chat/chat_prompt.h"
#include "engine/request.h"

namespace cairn {

// Why a request reused no more of the prefix cache. It holds none of the user's text.
struct CacheMiss {
  std::string_view reason;       // One word, for programs.
  std::string_view explanation;  // The same, for people.
  std::size_t token = 0;         // The first that no earlier request shares.
  std::optional<Passage> passage;
  // Prompt tokens that were computed although an earlier request had come that far.
  std::size_t lost_tokens = 0;

  std::string summary() const;
};

// Nothing for a request that continues or repeats an earlier one and reused it.
std::optional<CacheMiss> find_cache_miss(const Timings& timings, const MessageMap& messages);

// Logs a finished request's counts and speeds, and its miss unless the cache was off.
void log_timings(const Timings& timings, const MessageMap& messages);

}  // namespace cairn
