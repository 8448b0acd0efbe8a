#include "prefix/cache_visit.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace cairn {
namespace {

// Two paths or times agree on their first tokens by chance, and a third need not. So the first
// junction lies a little before the fork, and only a third visit shows where the fork really is.
constexpr std::size_t kJunctionSlack = 16;

std::span<const Token> cacheable(std::span<const Token> tokens) {
  return tokens.first(tokens.size() - 1);
}

std::optional<std::size_t> junction_of(const Lookup& found) {
  const std::size_t lost = found.common - found.state.length();
  if (found.abandoned == 0) {
    return std::nullopt;
  }
  if (found.at_fork && lost >= kJunctionSlack) {
    return found.common;
  }
  return lost > kNearTokens ? std::optional(found.common - kJunctionSlack) : std::nullopt;
}

}  // namespace

CacheVisit::CacheVisit(StateTiers& tiers, CacheRequest request)
    : tiers_(&tiers), request_(std::move(request)) {
  request_.enabled = request_.enabled && tiers.keeps_states();
  if (!tiers.options().hints) {
    request_.hints = {};
  }
  if (is_enabled()) {
    plan_ = SavePlan(tiers.options().checkpoint_tokens);
    if (request_.trunk) {
      plan_.end_at_trunk(*request_.trunk);
    }
  } else {
    report_.reason = MissReason::kDisabled;
  }
}

std::size_t CacheVisit::shares_with(const CacheVisit& other) const {
  const bool related = is_enabled() && other.is_enabled() && salt() == other.salt();
  return related ? request_.trunk.value_or(std::numeric_limits<std::size_t>::max()) : 0;
}

CacheVisit::Offer CacheVisit::look_up(std::span<const Token> tokens) const {
  Offer offer;
  if (is_enabled()) {
    offer.in_memory = tiers_->memory().find(salt(), cacheable(tokens));
    const std::size_t stored =
        tiers_->store() ? tiers_->store()->find(salt(), cacheable(tokens)) : 0;
    const std::size_t held = offer.in_memory.state.length();
    offer.in_store = stored > (held > 0 ? held + kNearTokens : 0) ? stored : 0;
  }
  return offer;
}

std::optional<SequenceState> CacheVisit::accept(Offer offer, std::span<const Token> tokens) {
  if (!turn_) {
    report_.planned = std::max(report_.planned, offer.length());
  }
  if (offer.in_store > 0) {
    // Its own tail and recurrent state would take room that the longer one may need.
    offer.in_memory.state = {};
    try {
      const auto wanted = tokens.first(offer.in_store);
      reading_ = tiers_->store()->read(salt(), wanted, tiers_->memory().nearest(salt(), wanted),
                                       std::bind_front(&StateTiers::allocate, tiers_));
      return std::nullopt;
    } catch (const std::exception&) {
      offer.in_memory = tiers_->memory().find(salt(), cacheable(tokens));
    }
  }
  return resume(std::move(offer.in_memory), tokens);
}

std::optional<SequenceState> CacheVisit::finish_reading(std::span<const Token> tokens,
                                                        std::chrono::milliseconds timeout) {
  if (!reading_->wait(timeout)) {
    return std::nullopt;
  }
  std::optional<SequenceState> state;
  try {
    state = std::exchange(reading_, nullptr)->take();
  } catch (const std::exception& error) {
    // The store still offers that state, so to ask it again could go on for ever.
    spdlog::warn("a stored state was not read: {}", error.what());
    return resume(tiers_->memory().find(salt(), cacheable(tokens)), tokens);
  }
  if (!state) {
    read_failed_ = true;
    return accept(look_up(tokens), tokens);
  }
  Lookup found = tiers_->memory().find(salt(), cacheable(tokens));
  tiers_->memory().publish(salt(), *state, StateRole::kOrdinary);
  if (state->length() > found.common) {
    found = {};
    found.common = state->length();
  }
  found.state = std::move(*state);
  found.source = CacheSource::kDisk;
  return resume(std::move(found), tokens);
}

SequenceState CacheVisit::resume(Lookup found, std::span<const Token> tokens) {
  const std::size_t resumed = found.state.length();
  last_saved_ = resumed;
  if (!is_enabled() || turn_) {
    return std::move(found.state);
  }
  found.common = std::max(found.common, resumed);
  report_.common = std::max(found.common, report_.planned);
  // Templates word the assistant's header differently in history, which is no divergence.
  report_.abandoned = found.abandoned > kNearTokens ? found.abandoned : 0;
  report_.source = found.source;
  report_.reason = reason_for(found);

  const StateHints& hints = request_.hints;
  const std::optional<std::size_t> junction = request_.trunk ? std::nullopt : junction_of(found);
  plan_.add_prompt(tokens.size(), resumed, hints, junction);
  tiers_->count_lookup(report_, resumed, junction.has_value());
  const std::size_t last = tokens.size() - 1;
  turn_ = tiers_->memory().begin_turn(
      salt(), tokens, resumed, request_.trunk ? 0 : std::min(hints.turn_end.value_or(last), last));
  if (hints.boundary && *hints.boundary <= resumed) {
    tiers_->memory().declare_boundary(salt(), tokens.first(*hints.boundary));
  }
  return std::move(found.state);
}

MissReason CacheVisit::reason_for(const Lookup& found) const {
  const std::size_t resumed = found.state.length();
  const std::size_t negligible = resumed > 0 ? resumed + kNearTokens : 0;
  if (read_failed_ && report_.planned > negligible) {
    return MissReason::kDiskRejected;
  }
  if (report_.common == 0) {
    return MissReason::kNoCommonPrefix;
  }
  if (std::max(found.evicted, report_.planned) > negligible) {
    return MissReason::kEvicted;
  }
  if (report_.common > negligible) {
    return MissReason::kNoState;
  }
  return report_.abandoned > 0 ? MissReason::kDiverged : MissReason::kNone;
}

void CacheVisit::save(SequenceState state, const PlannedSave& planned) {
  const bool is_shared =
      planned.purpose == SavePurpose::kJunction || planned.role == StateRole::kBoundary;
  bool saved = false;
  try {
    saved = tiers_->save(salt(), std::move(state), planned.role, is_shared ? nullptr : turn_);
  } catch (const std::exception& error) {
    spdlog::warn("a state of {} tokens was not kept: {}", planned.length, error.what());
  }
  tiers_->count_save(planned.purpose, saved);
  if (saved && planned.role >= StateRole::kOrdinary) {
    last_saved_ = planned.length;
  }
}

void CacheVisit::leave(SequenceState state) {
  reading_.reset();
  const std::size_t length = state.length();
  if (turn_ && length > last_saved_ + 1 && length <= request_.trunk.value_or(length)) {
    save(std::move(state), {length, StateRole::kOrdinary, SavePurpose::kReplay});
  }
}

}  // namespace cairn
