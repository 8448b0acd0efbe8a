#include "engine/step_runner.h"

#include <optional>
#include <utility>

namespace cairn {

bool StepRunner::run(std::span<const Share> shares) {
  std::vector<Share> joined;
  std::vector<Save> saves;
  std::optional<StepLogits> logits;
  try {
    Step step(*pool_);
    std::ranges::copy_if(shares, std::back_inserter(joined),
                         [&](const Share& share) { return join(step, share); });
    if (joined.empty()) {
      return false;
    }
    // Saves come last, so that they take only what the jobs leave.
    for (const Share& share : joined) {
      add_saves(step, share, saves);
    }
    logits = backend_->run(std::move(step));
  } catch (const std::exception&) {
    saves.clear();
    if (shares.size() == 1) {
      shares.front().job->fail(std::current_exception());
      return true;
    }
    // A failed step changes no sequence, so each job can try alone.
    for (const Share& share : shares) {
      run({&share, 1});
    }
    return true;
  }
  advance(joined, *logits);
  for (auto& [job, planned, state] : saves) {
    job->visit().save(std::move(state), planned);
  }
  return true;
}

bool StepRunner::join(Step& step, const Share& share) {
  Job& job = *share.job;
  const bool samples = share.rows == job.pending().size() && job.wants_logits();
  try {
    tiers_->with_room(StateRole::kOrdinary, [&] {
      step.add(job.state(), job.pending().first(share.rows),
               samples ? Logits::kLast : Logits::kNone);
    });
    return true;
  } catch (const Error&) {
    // Waiting helps only if someone else has memory to give back.
    if (pool_->used_bytes() == job.state().bytes() && std::exchange(job.found_no_memory, true)) {
      throw;
    }
    return false;
  }
}

void StepRunner::add_saves(Step& step, const Share& share, std::vector<Save>& saves) {
  Job& job = *share.job;
  const std::size_t length = job.state().length();
  for (const PlannedSave& planned : job.visit().plan().due(length, length + share.rows)) {
    try {
      saves.push_back({&job, planned, tiers_->with_room(planned.role, [&] {
                         return step.checkpoint(job.state(), planned.length);
                       })});
    } catch (const Error&) {
      tiers_->count_save(planned.purpose, false);
    }
  }
}

void StepRunner::advance(std::span<const Share> shares, const StepLogits& logits) {
  ++status_->steps;
  std::size_t output = 0;
  for (const auto& [job, rows] : shares) {
    job->found_no_memory = false;
    status_->prompt_tokens += job->is_streaming() && rows == 1 ? 0 : rows;
    if (!job->pending().empty()) {
      continue;
    }
    try {
      job->advance(job->wants_logits() ? logits[output++] : std::span<const float>(),
                   shares.size());
      status_->generated_tokens += job->is_streaming() ? 1 : 0;
    } catch (const std::exception&) {
      job->fail(std::current_exception());
    }
  }
}

}  // namespace cairn
