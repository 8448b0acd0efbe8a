#include "prefix/state_tiers.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace cairn {
namespace {

constexpr std::size_t kUsualSpareBytes = 8192 * kMiB;
// Each turn retires a few checkpoints that lie close to other states. Writing those would wear the
// device and push better states off it.
constexpr std::size_t kLeastCheckpointWorthWriting = 1024;

std::size_t capacity_of(const PagePool& pool, const PrefixOptions& options, std::size_t context) {
  const std::size_t usual = kUsualSpareBytes + pool.layout().sequence_bytes(context);
  return std::min(options.bytes.value_or(usual), pool.budget_bytes());
}

}  // namespace

StateTiers::StateTiers(PagePool& pool, const PrefixOptions& options, std::size_t context,
                       std::unique_ptr<StateStore> store)
    : pool_(&pool),
      options_(options),
      store_(std::move(store)),
      memory_(pool.layout(), capacity_of(pool, options, context), options.boundaries,
              [this](const PrefixEntry& entry) { spill(entry); }) {}

void StateTiers::spill(const PrefixEntry& entry) {
  if (store_ &&
      (entry.role != StateRole::kCheckpoint || entry.worth() >= kLeastCheckpointWorthWriting)) {
    // The eviction must go on, above all when memory is short.
    try {
      store_->write(*entry.node->salt, entry.state);
      spilling_ = true;
    } catch (const std::exception& error) {
      spdlog::warn("an evicted state was not written: {}", error.what());
    }
  }
}

bool StateTiers::save(const std::string& salt, SequenceState state, StateRole role,
                      const std::shared_ptr<Turn>& turn) {
  if (!store_ || role < StateRole::kOrdinary) {
    return memory_.publish(salt, std::move(state), role, turn);
  }
  if (!memory_.publish(salt, state, role, turn) || role == StateRole::kBoundary) {
    store_->write(salt, std::move(state));
  }
  return true;
}

void StateTiers::write_back() {
  memory_.for_each_lasting([&](PrefixEntry& entry) {
    if (store_ && entry.role >= StateRole::kOrdinary && !std::exchange(entry.stored, true)) {
      store_->write(*entry.node->salt, entry.state);
    }
  });
}

void StateTiers::write_back_all() {
  // The store may have lost any that it was given, and each write may push out an earlier one. So
  // they go one at a time, the most valuable last.
  memory_.for_each_lasting([&](const PrefixEntry& entry) {
    if (store_) {
      store_->write(*entry.node->salt, entry.state);
      store_->flush();
    }
  });
}

bool StateTiers::make_room(StateRole role) {
  const bool writing = store_ && store_->pending_writes() > 0;
  spilling_ = spilling_ && writing;
  // Memory that is on its way back comes before further evictions.
  if (!spilling_ && memory_.evict_for(role)) {
    return true;
  }
  if (!writing || role < StateRole::kOrdinary) {
    return false;
  }
  store_->hurry_write();
  return true;
}

SequenceState StateTiers::allocate(std::span<const Token> tokens, const SequenceState& relative) {
  return with_room(StateRole::kOrdinary,
                   [&] { return SequenceState::allocate(*pool_, tokens, relative); });
}

void StateTiers::count_lookup(const CacheReport& report, std::size_t reused, bool plans_junction) {
  ++counters_.lookups;
  counters_.hits += reused > 0 ? 1 : 0;
  counters_.cold_misses += report.common == 0 ? 1 : 0;
  counters_.common_tokens += report.common;
  counters_.reused_tokens += reused;
  counters_.junctions_planned += plans_junction ? 1 : 0;
}

void StateTiers::count_save(SavePurpose purpose, bool saved) {
  SaveCounters& counters = purpose == SavePurpose::kCheckpoint ? counters_.checkpoints
                           : purpose == SavePurpose::kHint     ? counters_.hints
                           : purpose == SavePurpose::kJunction ? counters_.junctions
                                                               : counters_.replays;
  ++(saved ? counters.saved : counters.failed);
}

PrefixCounters StateTiers::counters() const {
  PrefixCounters counters = counters_;
  memory_.count(counters);
  return counters;
}

}  // namespace cairn
