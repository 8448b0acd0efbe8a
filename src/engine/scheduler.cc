#include "engine/scheduler.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace cairn {

Scheduler::Scheduler(Backend& backend, const EngineOptions& options)
    : backend_(&backend),
      options_(options),
      pool_(options.layout(backend.program().state), options.cache_bytes) {
  ensure(options.parallel > 0 && options.step_rows > 0, "a step has room for a row");
  ensure(pool_.layout().peak_bytes(options.context, options.step_rows) <= options.cache_bytes,
         "the cache holds one whole context");
}

void Scheduler::step() {
  waiting_.remove_if([](const Job& job) { return job.is_over(); });
  running_.remove_if([](const Job& job) { return job.is_over(); });
  start_waiting_jobs();
  fit_running_jobs();
  if (!running_.empty()) {
    run(plan());
  }
}

void Scheduler::fail_all(const std::exception_ptr& failure) {
  waiting_.splice(waiting_.end(), running_);
  for (Job& job : waiting_) {
    if (!job.is_over()) {
      job.fail(failure);
    }
  }
  waiting_.clear();
  kept_.clear();
}

void Scheduler::start_waiting_jobs() {
  // Every running job gets at least a row in each step.
  const std::size_t most = std::min(options_.parallel, options_.step_rows);
  while (!waiting_.empty() && running_.size() < most &&
         bytes_needed_by_running() + bytes_needed(waiting_.front()) <= options_.cache_bytes) {
    Job& job = waiting_.front();
    job.start(take_kept_state(job));
    keep_state(job);
    running_.splice(running_.end(), waiting_, waiting_.begin());
  }
}

void Scheduler::fit_running_jobs() {
  std::size_t with_kept = bytes_needed_by_running();
  for (const SequenceState& state : kept_) {
    with_kept += state.bytes();
  }
  if (with_kept > options_.cache_bytes) {
    kept_.clear();
  }
  while (bytes_needed_by_running() > options_.cache_bytes) {
    running_.back().park();
    waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  }
}

std::size_t Scheduler::bytes_needed(const Job& job) const {
  return pool_.layout().peak_bytes(job.tokens().size(), options_.step_rows);
}

std::size_t Scheduler::bytes_needed_by_running() const {
  std::size_t bytes = 0;
  for (const Job& job : running_) {
    bytes += bytes_needed(job);
  }
  return bytes;
}

SequenceState Scheduler::take_kept_state(const Job& job) {
  SequenceState longest;
  if (!job.keep_prefix()) {
    return longest;
  }
  for (SequenceState& state : std::exchange(kept_, {})) {
    // The last token is always read, since its logits are not kept.
    if (state.length() < job.tokens().size() &&
        std::ranges::equal(state.tokens(), job.tokens().first(state.length()))) {
      longest = std::move(state);
    }
  }
  return longest;
}

void Scheduler::keep_state(Job& job) {
  if (job.keep_prefix() && (job.is_over() || job.state().length() == *job.keep_prefix())) {
    kept_.push_back(job.state());
  }
}

// Each job gets one row, so that a long prompt stalls no stream for more than a step. The rest of
// the step goes to prompts, the oldest first.
std::vector<Scheduler::Share> Scheduler::plan() {
  std::vector<Share> shares;
  std::size_t spare_rows = options_.step_rows - running_.size();
  for (Job& job : running_) {
    std::size_t rows = std::min(job.pending().size(), 1 + spare_rows);
    if (job.keep_prefix() > job.state().length()) {
      rows = std::min(rows, *job.keep_prefix() - job.state().length());
    }
    spare_rows -= rows - 1;
    shares.push_back({&job, rows});
  }
  return shares;
}

void Scheduler::run(std::span<const Share> shares) {
  std::optional<StepLogits> logits;
  try {
    Step step(pool_);
    for (const auto& [job, rows] : shares) {
      const bool samples = rows == job->pending().size() && job->wants_logits();
      step.add(job->state(), job->pending().first(rows), samples ? Logits::kLast : Logits::kNone);
    }
    logits = backend_->run(std::move(step));
  } catch (const std::exception&) {
    if (shares.size() == 1) {
      shares.front().job->fail(std::current_exception());
      return;
    }
    // A failed step changes no sequence, so each job can try alone.
    for (const Share& share : shares) {
      run({&share, 1});
    }
    return;
  }

  std::size_t output = 0;
  for (const auto& [job, rows] : shares) {
    try {
      if (job->pending().empty()) {
        job->advance(job->wants_logits() ? (*logits)[output++] : std::span<const float>());
      }
      keep_state(*job);
    } catch (const std::exception&) {
      job->fail(std::current_exception());
    }
  }
}

}  // namespace cairn
