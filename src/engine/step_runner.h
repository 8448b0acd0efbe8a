#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <vector>

#include "engine/engine_status.h"
#include "engine/job.h"
#include "prefix/state_tiers.h"
#include "program/backend.h"

namespace cairn {

// One job's rows in a step.
struct Share {
  Job* job = nullptr;
  std::size_t rows = 0;
};

// Runs one step for the jobs that the scheduler chose: finds it memory, saves the states that fall
// due in it, verifies drafts, and hands out the logits. All that it is given must outlive it.
class StepRunner {
 public:
  StepRunner(Backend& backend, PagePool& pool, StateTiers& tiers, Speculator& speculator,
             EngineStatus& status)
      : backend_(&backend),
        pool_(&pool),
        tiers_(&tiers),
        speculator_(&speculator),
        status_(&status) {}

  // A job for which even an empty cache leaves no memory sits the step out; returns false if all
  // did. Any other fault fails only the job that causes it. Drafts may take `spare_rows`.
  bool run(std::span<const Share> shares, std::size_t spare_rows);

 private:
  struct Member {
    Job* job = nullptr;
    std::size_t rows = 0;
    bool catches_up = false;  // It reads its last pending token.
    bool decodes = false;
    std::vector<PlannedSave> saves;
    std::span<const Token> drafts;
    std::size_t first_output = 0;
    std::size_t accepted = 0;
    std::exception_ptr failure;
  };
  struct Save {
    Job* job = nullptr;
    PlannedSave planned;
    SequenceState state;
  };

  void draft(std::span<const Share> shares, std::size_t spare_rows);
  bool attempt(std::span<const Share> shares, bool with_drafts);
  bool join(Step& step, Member& member);
  bool join_with_drafts(Step& step, Member& member);
  void add_saves(Step& step, const Member& member, std::vector<Save>& saves);
  static void sample(Member& member, const StepLogits& logits);
  void report(const Member& member, std::size_t batch);

  Backend* backend_;
  PagePool* pool_;
  StateTiers* tiers_;
  Speculator* speculator_;
  EngineStatus* status_;
};

}  // namespace cairn
