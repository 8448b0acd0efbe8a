#include "server/reuse_log.h"

namespace cairn {
namespace {

constexpr std::size_t kMostLoggedRequests = 120;
constexpr std::size_t kMostLoggedMisses = 20;

void keep_newest(const Reuse& reuse, std::size_t most, std::deque<Reuse>& list) {
  list.push_back(reuse);
  if (list.size() > most) {
    list.pop_front();
  }
}

}  // namespace

void ReuseLog::record(const Timings& timings, const std::optional<CacheMiss>& miss) {
  const std::scoped_lock lock(mutex_);
  const Reuse reuse = {.time = std::chrono::system_clock::now(),
                       .prompt_tokens = timings.prompt_tokens,
                       .cached_tokens = timings.cached_tokens,
                       .miss = miss};
  keep_newest(reuse, kMostLoggedRequests, recent_.requests);
  if (miss) {
    keep_newest(reuse, kMostLoggedMisses, recent_.misses);
  }
}

RecentReuse ReuseLog::recent() const {
  const std::scoped_lock lock(mutex_);
  return recent_;
}

}  // namespace cairn
