#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "draft/draft_options.h"
#include "prefix/prefix_counters.h"
#include "prefix/state_store.h"
#include "program/expert_memory.h"

namespace cairn {

// See MemorySplit.
struct SplitStatus {
  ExpertCounters experts;
  bool is_pinned = false;
  double token_seconds = 0;  // To compute a prompt's token again.
  double reuse_chance = 0;   // That a saved token will be wanted.
  std::size_t states_given_up = 0;
};

// What an engine is doing, and has done since it started.
struct EngineStatus {
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::size_t finished = 0;  // Cancelled and failed requests are counted apart.
  std::size_t cancelled = 0;
  std::size_t failed = 0;
  std::size_t parked = 0;           // Times that a request gave up its memory.
  std::size_t shared_prefills = 0;  // Times that one waited for another to read their prefix.

  std::size_t steps = 0;
  std::size_t prompt_tokens = 0;  // Computed, not cached.
  std::size_t generated_tokens = 0;
  std::size_t idle_prefill_tokens = 0;  // Counted nowhere else.

  std::size_t drafts = 0;  // Runs of drafted tokens that were verified.
  std::size_t drafted_tokens = 0;
  std::size_t accepted_tokens = 0;
  std::array<std::size_t, kMostDraftTokens> accepted_by_position = {};

  // Of pages and recurrent states, for running requests and the cache together.
  std::size_t used_bytes = 0;
  std::size_t most_used_bytes = 0;
  std::size_t budget_bytes = 0;

  PrefixCounters prefix;
  std::optional<StoreCounters> store;
  std::optional<SplitStatus> split;  // Unless all weights are resident.
};

// See Request::slot.
struct SlotStatus {
  bool busy = false;
  std::size_t tokens = 0;
};

}  // namespace cairn
