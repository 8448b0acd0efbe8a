#include "server/cache_miss.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace cairn {
namespace {

std::pair<std::string_view, std::string_view> word(MissReason reason) {
  switch (reason) {
    case MissReason::kDisabled:
      return {"disabled", "the cache is off"};
    case MissReason::kNoCommonPrefix:
      return {"no_common_prefix", "no earlier request starts like this one"};
    case MissReason::kDiverged:
      return {"diverged", "an earlier prompt went on differently"};
    case MissReason::kNoState:
      return {"no_state", "no state was saved near there"};
    case MissReason::kEvicted:
      return {"evicted", "the state was evicted; see --cache-ram and --memory-budget"};
    case MissReason::kDiskRejected:
      return {"disk_rejected", "the state on disk failed its checks"};
    case MissReason::kNone:
      break;
  }
  return {};
}

}  // namespace

std::string CacheMiss::summary() const {
  std::string place;
  if (passage) {
    place = passage->message ? fmt::format(" in message {} ({})", *passage->message, passage->role)
                             : " in the tools";
  }
  return fmt::format("cache miss at token {}{}, {} tokens lost: {} ({})", token, place, lost_tokens,
                     reason, explanation);
}

std::optional<CacheMiss> find_cache_miss(const Timings& timings, const MessageMap& messages) {
  const CacheReport& report = timings.cache;
  if (report.reason == MissReason::kNone) {
    return std::nullopt;
  }
  const auto [reason, explanation] = word(report.reason);
  const Passage* passage = messages.at(report.common);
  const std::size_t reached = std::min(report.common + report.abandoned, timings.prompt_tokens);
  return CacheMiss{.reason = reason,
                   .explanation = explanation,
                   .token = report.common,
                   .passage = passage != nullptr ? std::optional(*passage) : std::nullopt,
                   .lost_tokens = reached - std::min(reached, timings.cached_tokens)};
}

void log_timings(const Timings& timings, const MessageMap& messages) {
  const std::optional<CacheMiss> miss = find_cache_miss(timings, messages);
  if (miss && timings.cache.reason != MissReason::kDisabled) {
    spdlog::info("{}; {}", timings.summary(), miss->summary());
  } else {
    spdlog::info("{}", timings.summary());
  }
}

}  // namespace cairn
