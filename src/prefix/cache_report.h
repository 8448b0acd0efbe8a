#pragma once

#include <cstddef>

namespace cairn {

enum class CacheSource {
  kNone,
  kLive,        // Cut from a longer sequence, as a cache without recurrent state allows.
  kCheckpoint,  // A state in memory.
  kDisk,
};

// Why a request reused no more than it did.
enum class MissReason {
  kNone,            // It extends or repeats an earlier request, and reused all that they share.
  kDisabled,        // It asked not to use the cache, or the cache has no room at all.
  kNoCommonPrefix,  // No earlier request that is remembered starts like it.
  kDiverged,        // It leaves an earlier request, and reused all that they share.
  kNoState,         // No state was saved where it leaves an earlier request.
  kEvicted,         // A longer state was saved, and then evicted.
  kDiskRejected,    // A longer state on disk failed its checks.
};

// What the prefix cache did for one request. Counts are in tokens.
struct CacheReport {
  // Its longest common prefix with any earlier request, short of its last token.
  std::size_t common = 0;
  // The state that it set out to restore. Timings::cached_tokens is what it got.
  std::size_t planned = 0;
  // How far the earlier request's prompt went on after the two diverged.
  std::size_t abandoned = 0;
  CacheSource source = CacheSource::kNone;
  MissReason reason = MissReason::kNone;
};

}  // namespace cairn
