#pragma once

#include <cstddef>
#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine_options.h"
#include "engine/engine_status.h"
#include "engine/idle_prefill.h"
#include "engine/job.h"
#include "engine/memory_split.h"
#include "engine/slots.h"
#include "engine/step_runner.h"

namespace cairn {

// Decides which jobs run and what each step holds. One thread at a time may call it.
//
// Jobs start in order of arrival, except that one waits for a running job to read a prefix that
// they share. The running jobs' tokens always fit in the pool, counting shared records once, and
// cached states get the rest. When the jobs outgrow it the youngest is parked at the head of the
// queue. So memory delays a request, but neither fails it nor changes its answer.
class Scheduler {
 public:
  Scheduler(Backend& backend, const EngineOptions& options,
            std::unique_ptr<StateStore> store = nullptr);

  // Takes every job out of `jobs`.
  void enqueue(std::list<Job>& jobs);
  bool is_idle() const { return !has_jobs() && !idle_prefill_.has_work(); }
  // Runs one step, or waits a moment for a state or for memory that is on its way. It does not
  // throw: a fault, even in its own bookkeeping, fails one job.
  void step();
  void fail_all(const std::exception_ptr& failure);

  EngineStatus status() const;
  StateTiers& tiers() { return tiers_; }
  Slots& slots() { return slots_; }
  IdlePrefill& idle_prefill() { return idle_prefill_; }

 private:
  bool has_jobs() const { return !waiting_.empty() || !running_.empty(); }
  void remove_ended_jobs();
  void step_jobs();
  void start_waiting_jobs();
  bool try_to_start(std::list<Job>::iterator place);
  void borrow_from_running(const Job& job, Lookup& found) const;
  bool is_following(const Job& job) const;
  bool shares_pages_being_read(const Job& job) const;
  bool follow_a_running_job(Job& job, std::size_t offered);
  bool overfills_a_step_of_branches(const Job& job, std::size_t offered) const;
  // With `joining` too, unless it is null.
  bool overfills_the_device(const Job* joining) const;
  void finish_reads();
  void collect_rent();
  bool run(std::span<const Share> shares);
  void stop_running(Job& job);
  void park_youngest();
  std::size_t bytes_needed(const Job& job, const SequenceState& state) const;
  std::size_t bytes_needed_by_running() const;
  std::vector<Share> plan();

  EngineOptions options_;
  PagePool pool_;
  StateTiers tiers_;
  std::optional<MemorySplit> split_;  // If experts are streamed.
  Slots slots_;
  EngineStatus status_;
  Speculator speculator_;
  StepRunner runner_;
  IdlePrefill idle_prefill_;
  std::list<Job> waiting_;
  std::list<Job> running_;  // The oldest first.
  // The pool gave less than it should. Until a job ends, a parked one would only take it back.
  bool is_short_of_memory_ = false;
};

}  // namespace cairn
