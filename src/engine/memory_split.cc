#include "engine/memory_split.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cairn {
namespace {

// Measurements fade by a factor of e over so many prompt tokens, and so many requests.
constexpr double kRecentPromptTokens = 16384;
constexpr std::size_t kRecentLookups = 64;
// Reuse mostly comes soon or never, so waiting until a state has cost all that it can save wastes
// that much on each one that is abandoned. docs/experts.md says how this share was chosen.
constexpr double kShareSpentOnRent = 0.25;

}  // namespace

MemorySplit::MemorySplit(ExpertMemory& experts, PagePool& pool, StateTiers& tiers,
                         const EngineOptions& options)
    : experts_(&experts),
      pool_(&pool),
      tiers_(&tiers),
      is_pinned_(options.pinned_expert_bytes.has_value()),
      charges_rent_(!is_pinned_ && options.prefix.pays_rent),
      step_rows_(options.step_rows),
      seen_(experts.counters()) {
  fit_experts();
  tiers.after_taking([this] { fit_experts(); });
}

MemorySplit::~MemorySplit() {
  tiers_->after_taking({});
}

void MemorySplit::fit_experts() {
  if (!is_pinned_) {
    experts_->set_capacity(pool_->budget_bytes() - pool_->held_bytes());
  }
}

void MemorySplit::observe(std::size_t prompt_tokens, std::size_t generated_tokens, double seconds) {
  const ExpertCounters now = experts_->counters();
  const ExpertCounters before = std::exchange(seen_, now);
  if (now.read_bytes > before.read_bytes) {
    rent_due_ += (now.spared_per_byte - before.spared_per_byte) *
                 (now.read_seconds - before.read_seconds) /
                 static_cast<double>(now.read_bytes - before.read_bytes);
  }
  if (prompt_tokens > 0) {
    // A lost state is computed again in full steps, whose rows share the wait for experts.
    const auto tokens = static_cast<double>(prompt_tokens);
    const double waited = std::min(now.wait_seconds - before.wait_seconds, seconds);
    const double kept = std::exp(-tokens / kRecentPromptTokens);
    prompt_tokens_ = prompt_tokens_ * kept + tokens;
    prompt_seconds_ = prompt_seconds_ * kept + seconds - waited +
                      waited * tokens / static_cast<double>(step_rows_);
  }
  observe_reuse(prompt_tokens + generated_tokens);
}

// The tree remembers paths whose states are gone, so states that were given up count as wanted too.
void MemorySplit::observe_reuse(std::size_t computed_tokens) {
  const PrefixCounters prefix = tiers_->counters();
  const std::size_t lookups = prefix.lookups - std::exchange(lookups_, prefix.lookups);
  const std::size_t common =
      prefix.common_tokens - std::exchange(common_tokens_, prefix.common_tokens);
  const double kept = std::exp(-static_cast<double>(lookups) / kRecentLookups);
  wanted_tokens_ = wanted_tokens_ * kept + static_cast<double>(common);
  computed_tokens_ = computed_tokens_ * kept + static_cast<double>(computed_tokens);
}

double MemorySplit::token_seconds() const {
  return prompt_tokens_ > 0 ? prompt_seconds_ / prompt_tokens_ : 0;
}

// A few requests without reuse prove little, so states have the benefit of the doubt.
double MemorySplit::reuse_chance() const {
  const double doubt = 1 / static_cast<double>(1 + std::min(lookups_, kRecentLookups));
  return std::clamp(wanted_tokens_ / std::max(wanted_tokens_ + computed_tokens_, 1.0), doubt, 1.0);
}

void MemorySplit::collect_rent() {
  const double rent = std::exchange(rent_due_, 0);
  const double token_worth = token_seconds() * reuse_chance() * kShareSpentOnRent;
  if (charges_rent_ && rent > 0 && token_worth > 0) {
    if (const std::size_t evicted = tiers_->memory().charge_rent(rent / token_worth)) {
      given_up_ += evicted;
      pool_->release_spares();
    }
  }
  fit_experts();
}

SplitStatus MemorySplit::status() const {
  return {experts_->counters(), is_pinned_, token_seconds(), reuse_chance(), given_up_};
}

}  // namespace cairn
