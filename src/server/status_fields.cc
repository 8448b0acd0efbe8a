#include "server/status_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace cairn {
namespace {

Json state_json(const PrefixCounters& prefix) {
  return {{"entries", prefix.entries},
          {"bytes", prefix.bytes},
          {"capacity_bytes", prefix.capacity_bytes},
          {"hits", prefix.hits},
          {"misses", prefix.lookups - prefix.hits},
          {"publications", prefix.publications},
          {"deduplicated_publications", prefix.duplicate_publications},
          {"evictions", prefix.evictions},
          {"checkpoint_entries", prefix.checkpoint_entries},
          {"checkpoint_bytes", prefix.checkpoint_bytes},
          {"checkpoint_evictions", prefix.checkpoint_evictions},
          {"checkpoint_retirements", prefix.retirements},
          {"boundary_entries", prefix.boundary_entries},
          {"boundary_capacity", prefix.boundary_capacity},
          {"boundary_promotions", prefix.boundary_promotions},
          {"boundary_demotions", prefix.boundary_demotions}};
}

Json cache_json(const PrefixCounters& prefix) {
  const double hit_rate =
      prefix.lookups > 0 ? static_cast<double>(prefix.hits) / static_cast<double>(prefix.lookups)
                         : 0;
  return {{"lookups", prefix.lookups},
          {"hits", prefix.hits},
          {"cold_misses", prefix.cold_misses},
          {"hit_rate", hit_rate},
          {"kv_hit_tokens", prefix.common_tokens},
          {"state_hit_tokens", prefix.reused_tokens},
          {"reused_tokens", prefix.reused_tokens},
          {"lazy_junctions", prefix.junctions_planned},
          {"junction_materializations", prefix.junctions.saved},
          {"junction_materialization_failures", prefix.junctions.failed},
          {"replay_state_publications", prefix.replays.saved},
          {"replay_state_publication_failures", prefix.replays.failed},
          {"checkpoint_publications", prefix.checkpoints.saved},
          {"checkpoint_publication_failures", prefix.checkpoints.failed},
          {"hint_publications", prefix.hints.saved},
          {"hint_publication_failures", prefix.hints.failed}};
}

Json disk_json(const StoreCounters& store) {
  return {{"entries", store.entries},
          {"bytes", store.bytes},
          {"capacity_bytes", store.capacity_bytes},
          {"writes", store.writes},
          {"write_failures", store.write_failures},
          {"reads", store.reads},
          {"rejections", store.rejections},
          {"evictions", store.evictions}};
}

Json experts_json(const SplitStatus& split) {
  const ExpertCounters& experts = split.experts;
  const std::size_t uses = std::max<std::size_t>(experts.hits + experts.misses, 1);
  return {{"split", split.is_pinned ? "pinned" : "adaptive"},
          {"entries", experts.kept},
          {"bytes", experts.bytes},
          {"capacity_bytes", experts.capacity_bytes},
          {"total_entries", experts.experts},
          {"total_bytes", experts.total_bytes},
          {"hits", experts.hits},
          {"misses", experts.misses},
          {"hit_rate", static_cast<double>(experts.hits) / static_cast<double>(uses)},
          {"direct_reads", experts.reads_directly},
          {"read_bytes", experts.read_bytes},
          {"read_seconds", experts.read_seconds},
          {"wait_seconds", experts.wait_seconds},
          {"prompt_token_seconds", split.token_seconds},
          {"state_reuse_chance", split.reuse_chance},
          {"states_given_up", split.states_given_up}};
}

}  // namespace

Json status_json(const EngineStatus& status) {
  return {
      {"state", state_json(status.prefix)},
      {"cache", cache_json(status.prefix)},
      {"disk", status.store ? disk_json(*status.store) : Json()},
      {"experts", status.split ? experts_json(*status.split) : Json()},
      {"kv",
       {{"used_bytes", status.used_bytes},
        {"peak_bytes", status.most_used_bytes},
        {"budget_bytes", status.budget_bytes}}},
      {"scheduler",
       {{"running", status.running}, {"waiting", status.waiting}, {"steps", status.steps}}},
      {"speculation",
       {{"drafts", status.drafts},
        {"drafted_tokens", status.drafted_tokens},
        {"accepted_tokens", status.accepted_tokens}}},
      {"admission", {{"parked", status.parked}, {"shared_prefills", status.shared_prefills}}},
      {"requests",
       {{"finished", status.finished}, {"cancelled", status.cancelled}, {"failed", status.failed}}},
      {"metrics",
       {{"prompt_tokens", status.prompt_tokens},
        {"generated_tokens", status.generated_tokens},
        {"idle_prefill_tokens", status.idle_prefill_tokens}}}};
}

}  // namespace cairn
