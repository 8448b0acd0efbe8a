#pragma once

#include <cstddef>

#include "engine/engine_options.h"
#include "engine/engine_status.h"
#include "prefix/state_tiers.h"
#include "program/expert_memory.h"

namespace cairn {

// Divides the cache's memory between streamed experts and the page pool, unless the options pin the
// experts' part. One thread at a time may call it, between steps.
//
// The pool takes what it needs, and experts get the rest. In return each saved state pays rent: the
// time that its memory would have saved had it held experts. It is given up once the rent since its
// last use passes a share of the time that it is expected to save.
class MemorySplit {
 public:
  // The first three must outlive it.
  MemorySplit(ExpertMemory& experts, PagePool& pool, StateTiers& tiers,
              const EngineOptions& options);
  MemorySplit(const MemorySplit&) = delete;
  MemorySplit& operator=(const MemorySplit&) = delete;
  ~MemorySplit();

  // Before a step of requests. What was read since the last, as for idle prefill, delayed nobody.
  void begin_step() { seen_ = experts_->counters(); }
  // After it, when it took `seconds`.
  void observe(std::size_t prompt_tokens, std::size_t generated_tokens, double seconds);
  // Before the next, once new requests have claimed the states that they resume from.
  void collect_rent();
  void fit_experts();

  SplitStatus status() const;

 private:
  void observe_reuse(std::size_t computed_tokens);
  double token_seconds() const;
  double reuse_chance() const;

  ExpertMemory* experts_;
  PagePool* pool_;
  StateTiers* tiers_;
  bool is_pinned_;
  bool charges_rent_;
  std::size_t step_rows_;

  ExpertCounters seen_;       // At the last step.
  double rent_due_ = 0;       // In seconds a byte.
  std::size_t given_up_ = 0;  // States.
  // Sums in which old steps fade.
  double prompt_tokens_ = 0;
  double prompt_seconds_ = 0;
  // Sums in which old requests fade: the tokens that states could have served, and those computed.
  double wanted_tokens_ = 0;
  double computed_tokens_ = 0;
  std::size_t lookups_ = 0;
  std::size_t common_tokens_ = 0;
};

}  // namespace cairn
