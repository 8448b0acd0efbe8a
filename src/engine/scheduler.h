#pragma once

#include <cstddef>
#include <exception>
#include <list>
#include <span>
#include <vector>

#include "engine/engine_options.h"
#include "engine/job.h"
#include "program/backend.h"

namespace cairn {

// Decides which jobs run and what each step holds. It belongs to one thread.
//
// Jobs start in order of arrival. The running jobs' tokens always fit in the cache: when they
// outgrow it the youngest is parked at the head of the queue, and later reads its tokens again.
// So memory delays a request, but neither fails it nor changes its answer.
class Scheduler {
 public:
  Scheduler(Backend& backend, const EngineOptions& options);

  // Takes every job out of `jobs`.
  void enqueue(std::list<Job>& jobs) { waiting_.splice(waiting_.end(), jobs); }
  bool is_idle() const { return waiting_.empty() && running_.empty(); }
  // Runs one step. A fault in it fails only the job that causes it.
  void step();
  void fail_all(const std::exception_ptr& failure);

 private:
  // One job's rows in a step.
  struct Share {
    Job* job = nullptr;
    std::size_t rows = 0;
  };

  void fit_running_jobs();
  void start_waiting_jobs();
  std::size_t bytes_needed(const Job& job) const;
  std::size_t bytes_needed_by_running() const;
  SequenceState take_kept_state(const Job& job);
  void keep_state(Job& job);
  std::vector<Share> plan();
  void run(std::span<const Share> shares);

  Backend* backend_;
  EngineOptions options_;
  PagePool pool_;
  std::list<Job> waiting_;
  std::list<Job> running_;           // The oldest first.
  std::vector<SequenceState> kept_;  // See Request::keep_prefix. The shortest first.
};

}  // namespace cairn
