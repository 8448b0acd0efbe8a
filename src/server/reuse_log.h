#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>

#include "server/cache_miss.h"

namespace cairn {

// What the prefix cache did for one finished request.
struct Reuse {
  std::chrono::system_clock::time_point time;
  std::size_t prompt_tokens = 0;  // Cached ones included.
  std::size_t cached_tokens = 0;
  std::optional<CacheMiss> miss;
};

// The oldest come first. Misses are kept apart, so that many hits do not push a rare one out.
struct RecentReuse {
  std::deque<Reuse> requests;
  std::deque<Reuse> misses;
};

// One model's latest requests. Any thread may call it.
class ReuseLog {
 public:
  void record(const Timings& timings, const std::optional<CacheMiss>& miss = std::nullopt);
  RecentReuse recent() const;

 private:
  mutable std::mutex mutex_;
  RecentReuse recent_;
};

}  // namespace cairn
