#include "engine/step_runner.h"

#include <optional>
#include <utility>

namespace cairn {
namespace {

// Attention reads a page once for neighbours that share it. Otherwise the order stays.
std::vector<Share> with_relatives_together(std::span<const Share> shares) {
  std::vector<Share> ordered(shares.begin(), shares.end());
  for (auto first = ordered.begin(); first != ordered.end();) {
    const Buffer* ancestry = first->job->state().ancestry();
    first = std::stable_partition(first + 1, ordered.end(), [&](const Share& share) {
      return ancestry != nullptr && share.job->state().ancestry() == ancestry;
    });
  }
  return ordered;
}

std::vector<PlannedSave> saves_due(Job& job, std::size_t rows) {
  return job.visit().plan().due(job.state().length(), job.state().length() + rows);
}

}  // namespace

bool StepRunner::run(std::span<const Share> shares) {
  std::vector<Member> joined;
  std::vector<Save> saves;
  std::optional<StepLogits> logits;
  try {
    Step step(*pool_);
    for (const auto& [job, rows] : with_relatives_together(shares)) {
      const Member member = {job, rows, rows == job->pending().size()};
      if (join(step, member)) {
        joined.push_back(member);
      }
    }
    if (joined.empty()) {
      return false;
    }
    // Saves come last, so that they take only what the jobs leave.
    for (const Member& member : joined) {
      add_saves(step, member, saves);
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

bool StepRunner::join(Step& step, const Member& member) {
  Job& job = *member.job;
  const auto tokens = job.pending().first(member.rows);
  const std::optional<Readout>& readout = job.readout();
  try {
    tiers_->with_room(StateRole::kOrdinary, [&] {
      if (member.catches_up && readout && saves_due(job, member.rows).empty()) {
        step.add_branch(job.state(), tokens,
                        readout->full_vocabulary ? std::span<const Token>() : readout->tokens);
      } else {
        step.add(job.state(), tokens,
                 member.catches_up && job.wants_logits() ? Logits::kLast : Logits::kNone);
      }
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

void StepRunner::add_saves(Step& step, const Member& member, std::vector<Save>& saves) {
  Job& job = *member.job;
  for (const PlannedSave& planned : saves_due(job, member.rows)) {
    try {
      saves.push_back({&job, planned, tiers_->with_room(planned.role, [&] {
                         return step.checkpoint(job.state(), planned.length);
                       })});
    } catch (const Error&) {
      tiers_->count_save(planned.purpose, false);
    }
  }
}

void StepRunner::advance(std::span<const Member> members, const StepLogits& logits) {
  ++status_->steps;
  std::size_t output = 0;
  for (const auto& [job, rows, catches_up] : members) {
    job->found_no_memory = false;
    status_->prompt_tokens += job->is_streaming() && rows == 1 ? 0 : rows;
    if (!catches_up) {
      continue;
    }
    try {
      job->advance(job->wants_logits() ? logits[output++] : std::span<const float>(),
                   members.size());
      status_->generated_tokens += job->is_streaming() ? 1 : 0;
    } catch (const std::exception&) {
      job->fail(std::current_exception());
    }
  }
}

}  // namespace cairn
