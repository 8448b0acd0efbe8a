#include "prefix/retention.h"

#include <algorithm>
#include <utility>

namespace cairn {
namespace {

constexpr std::size_t kMostCandidates = 32;
// Among ordinary states recency rules, except that a stream of small requests must not flush a
// long conversation.
constexpr std::size_t kWorthThatOutlivesItsTurn = 8;
constexpr std::uint64_t kRequestsUntilStale = 128;

// A window's records count as the checkpoint's own, since later states have dropped them.
std::size_t bytes_beside_records(const CacheLayout& layout, const SequenceState& state) {
  std::size_t bytes = state.bytes();
  for (const PageGroup& group : layout.groups()) {
    const CacheBytes held = group.components(state.length());
    bytes -= group.window == 0 ? held.keys + held.values : 0;
  }
  return bytes;
}

// The oldest entry that may go, unless one in the older half is worth `ratio` times less. Among
// checkpoints this thins out the close ones, so that those that remain lie ever further apart.
template <class Filter>
PrefixEntry* old_and_cheap(Retention::Entries& entries, const Filter& may_go, std::size_t ratio) {
  std::size_t candidates = std::min(divide_up(entries.size(), 2), kMostCandidates);
  PrefixEntry* chosen = nullptr;
  std::size_t chosen_worth = 0;
  for (auto entry = entries.begin(); entry != entries.end() && candidates > 0; ++entry) {
    if (!may_go(*entry)) {
      continue;
    }
    --candidates;
    const std::size_t worth = entry->role == StateRole::kHint ? 0 : entry->worth();
    if (chosen == nullptr || worth * ratio < chosen_worth) {
      chosen = &*entry;
      chosen_worth = worth;
    }
  }
  return chosen;
}

}  // namespace

PrefixEntry& Retention::add() {
  const auto place = remembered_.emplace(remembered_.end());
  place->place = place;
  return *place;
}

Retention::Entries& Retention::list_of(StateRole role) {
  if (role == StateRole::kCheckpoint) {
    return checkpoints_;
  }
  return role == StateRole::kBoundary ? boundaries_ : recent_;
}

void Retention::leave_role(const PrefixEntry& entry) {
  if (entry.role == StateRole::kCheckpoint) {
    checkpoint_bytes_ -= bytes_beside_records(*layout_, entry.state);
  }
}

void Retention::enter_role(PrefixEntry& entry, StateRole role, Entries& from) {
  entry.role = role;
  entry.last_used = now_;
  entry.rent = entry.idle_rent = 0;
  // The store has a recency of its own, and drops a state that it hears no more of.
  entry.stored = false;
  entry.promoted = entry.promoted && role == StateRole::kBoundary;
  Entries& to = list_of(role);
  to.splice(role == StateRole::kHint ? to.begin() : to.end(), from, entry.place);
  if (role == StateRole::kCheckpoint) {
    checkpoint_bytes_ += bytes_beside_records(*layout_, entry.state);
  }
  if (boundaries_.size() > most_boundaries_) {
    const auto promoted = std::ranges::find_if(boundaries_, &PrefixEntry::promoted);
    demote(promoted == boundaries_.end() ? boundaries_.front() : *promoted);
  }
}

void Retention::demote(PrefixEntry& boundary) {
  ++demotions_;
  assign(boundary, StateRole::kOrdinary);
}

void Retention::keep(PrefixEntry& entry, SequenceState state, StateRole role) {
  entry.state = std::move(state);
  enter_role(entry, role, remembered_);
}

SequenceState Retention::release(PrefixEntry& entry) {
  leave_role(entry);
  remembered_.splice(remembered_.end(), list_of(entry.role), entry.place);
  entry.promoted = false;
  return std::exchange(entry.state, {});
}

void Retention::assign(PrefixEntry& entry, StateRole role) {
  leave_role(entry);
  enter_role(entry, role, list_of(entry.role));
}

void Retention::promote(PrefixEntry& entry) {
  if (boundaries_.size() < most_boundaries_ ||
      std::ranges::any_of(boundaries_, &PrefixEntry::promoted)) {
    ++promotions_;
    entry.promoted = true;
    assign(entry, StateRole::kBoundary);
  }
}

bool Retention::is_stale(const PrefixEntry& entry) const {
  return now_ - entry.last_used >= kRequestsUntilStale;
}

bool Retention::is_mostly_stale() const {
  std::size_t stale = 0;
  for (const PrefixEntry& entry : recent_) {
    stale += is_stale(entry) ? 1 : 0;
    // Behind the hints, the list is in order of use.
    if (stale > state_count() / 2 || (!is_stale(entry) && entry.role != StateRole::kHint)) {
      break;
    }
  }
  return stale > state_count() / 2;
}

PrefixEntry* Retention::victim(StateRole role, const PrefixEntry* spared) {
  if (is_mostly_stale()) {
    const auto stale = [&](const PrefixEntry& entry) { return is_stale(entry); };
    return old_and_cheap(recent_, stale, kWorthThatOutlivesItsTurn);
  }
  const auto unspared = [&](const PrefixEntry& entry) { return &entry != spared; };
  PrefixEntry* found = old_and_cheap(checkpoints_, unspared, 1);
  if (found == nullptr && role >= StateRole::kHint) {
    found = old_and_cheap(recent_, unspared, kWorthThatOutlivesItsTurn);
  }
  if (found == nullptr && role >= StateRole::kOrdinary) {
    found = old_and_cheap(boundaries_, unspared, kWorthThatOutlivesItsTurn);
  }
  return found;
}

}  // namespace cairn
