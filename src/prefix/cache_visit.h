#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "prefix/cache_request.h"
#include "prefix/save_plan.h"
#include "prefix/state_tiers.h"

namespace cairn {

// One request's dealings with the cache: what it resumes from, what it leaves behind, and why it
// missed. `tokens` is always the request's whole sequence, of which the last is never cached.
class CacheVisit {
 public:
  // What a request could resume from.
  struct Offer {
    Lookup in_memory;
    std::size_t in_store = 0;  // Set only when it is enough longer to be worth reading.

    std::size_t length() const { return std::max(in_memory.state.length(), in_store); }
  };

  // `tiers` must outlive it.
  CacheVisit(StateTiers& tiers, CacheRequest request);

  bool is_enabled() const { return request_.enabled; }
  const std::string& salt() const { return request_.salt; }
  // The most first tokens that it may leave a state of for `other`.
  std::size_t shares_with(const CacheVisit& other) const;

  // Changes nothing.
  Offer look_up(std::span<const Token> tokens) const;
  // Returns the state to resume from, or nothing while one is read from the store. A request that
  // was parked accepts another offer.
  std::optional<SequenceState> accept(Offer offer, std::span<const Token> tokens);
  bool is_reading() const { return reading_ != nullptr; }
  // Returns the state to resume from, once the read has ended.
  std::optional<SequenceState> finish_reading(std::span<const Token> tokens,
                                              std::chrono::milliseconds timeout);

  SavePlan& plan() { return plan_; }
  void save(SequenceState state, const PlannedSave& planned);
  // Keeps the work done so far, unless a state was saved just short of it.
  void leave(SequenceState state);

  const CacheReport& report() const { return report_; }

 private:
  SequenceState resume(Lookup found, std::span<const Token> tokens);
  MissReason reason_for(const Lookup& found) const;

  StateTiers* tiers_;
  CacheRequest request_;
  SavePlan plan_;
  std::shared_ptr<Turn> turn_;  // Null until it first resumes.
  std::unique_ptr<PendingState> reading_;
  bool read_failed_ = false;
  std::size_t last_saved_ = 0;
  CacheReport report_;
};

}  // namespace cairn
