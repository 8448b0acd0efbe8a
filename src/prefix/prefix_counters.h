#pragma once

#include <cstddef>

namespace cairn {

// Why a state is saved.
enum class SavePurpose {
  kCheckpoint,  // Every so many tokens.
  kHint,        // Boundaries too.
  kJunction,    // Where requests diverge.
  kReplay,      // At the end of a prompt, of an answer, or of the work done so far.
};

struct SaveCounters {
  std::size_t saved = 0;
  std::size_t failed = 0;
};

// What the prefix cache holds now, and what it has done since the start.
struct PrefixCounters {
  std::size_t entries = 0;
  std::size_t bytes = 0;  // Shared pages count once.
  std::size_t capacity_bytes = 0;
  std::size_t checkpoint_entries = 0;
  std::size_t checkpoint_bytes = 0;  // Of their tails and recurrent states.
  std::size_t boundary_entries = 0;
  std::size_t boundary_capacity = 0;

  std::size_t lookups = 0;
  std::size_t hits = 0;
  std::size_t cold_misses = 0;    // Lookups with no common prefix.
  std::size_t common_tokens = 0;  // The most that the lookups could have reused.
  std::size_t reused_tokens = 0;
  std::size_t junctions_planned = 0;

  std::size_t publications = 0;
  std::size_t duplicate_publications = 0;
  std::size_t evictions = 0;
  std::size_t checkpoint_evictions = 0;
  std::size_t retirements = 0;  // States that became checkpoints when their conversation moved on.
  std::size_t boundary_promotions = 0;
  std::size_t boundary_demotions = 0;
  SaveCounters checkpoints;
  SaveCounters hints;
  SaveCounters junctions;
  SaveCounters replays;
};

}  // namespace cairn
