#pragma once

#include <cstddef>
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
// due in it, and hands out the logits. All that it is given must outlive it.
class StepRunner {
 public:
  StepRunner(Backend& backend, PagePool& pool, StateTiers& tiers, EngineStatus& status)
      : backend_(&backend), pool_(&pool), tiers_(&tiers), status_(&status) {}

  // A job for which even an empty cache leaves no memory sits the step out; returns false if all
  // did. Any other fault fails only the job that causes it.
  bool run(std::span<const Share> shares);

 private:
  struct Member {
    Job* job = nullptr;
    std::size_t rows = 0;
    bool catches_up = false;  // It reads its last pending token.
  };
  struct Save {
    Job* job = nullptr;
    PlannedSave planned;
    SequenceState state;
  };

  bool join(Step& step, const Member& member);
  void add_saves(Step& step, const Member& member, std::vector<Save>& saves);
  void advance(std::span<const Member> members, const StepLogits& logits);

  Backend* backend_;
  PagePool* pool_;
  StateTiers* tiers_;
  EngineStatus* status_;
};

}  // namespace cairn
