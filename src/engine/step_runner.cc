#include "engine/step_runner.h"

#include <spdlog/spdlog.h>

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

}  // namespace

bool StepRunner::run(std::span<const Share> shares, std::size_t spare_rows) {
  try {
    if (speculator_->is_enabled()) {
      draft(shares, spare_rows);
    }
  } catch (const std::exception& error) {
    spdlog::debug("a step has no drafts: {}", error.what());
    return attempt(shares, false);
  }
  return attempt(shares, true);
}

void StepRunner::draft(std::span<const Share> shares, std::size_t spare_rows) {
  std::vector<DraftStream> streams;
  for (const Share& share : shares) {
    if (share.job->is_decoding()) {
      streams.push_back(share.job->draft_stream());
    }
  }
  speculator_->draft(streams, spare_rows, streams.size() < shares.size());
}

bool StepRunner::attempt(std::span<const Share> shares, bool with_drafts) {
  std::vector<Member> joined;
  std::vector<Save> saves;
  std::optional<StepLogits> logits;
  std::optional<Step> step(std::in_place, *pool_);
  double seconds = 0;
  try {
    for (const auto& [job, rows] : with_relatives_together(shares)) {
      Member member;
      member.job = job;
      member.rows = rows;
      member.catches_up = rows == job->pending().size();
      member.decodes = job->is_decoding();
      member.saves = job->visit().plan().due(job->state().length(), job->state().length() + rows);
      if ((with_drafts && join_with_drafts(*step, member)) || join(*step, member)) {
        joined.push_back(std::move(member));
      }
    }
    if (joined.empty()) {
      return false;
    }
    // Saves come last, so that they take only what the jobs leave.
    for (const Member& member : joined) {
      add_saves(*step, member, saves);
    }
    seconds -= speculator_->now();
    logits = backend_->verify(*step);
    seconds += speculator_->now();
  } catch (const std::exception&) {
    saves.clear();
    const bool had_drafts = step->draft_rows() > 0;
    step.reset();
    if (shares.size() == 1 && !had_drafts) {
      shares.front().job->fail(std::current_exception());
      return true;
    }
    // A failed step changes no sequence, so each job can try alone.
    for (const Share& share : shares) {
      attempt({&share, 1}, false);
    }
    return true;
  }

  const std::size_t drafts = step->draft_rows();
  std::size_t accepted = 0;
  for (Member& member : joined) {
    sample(member, *logits);
    step->accept(member.job->state(), member.accepted);
    accepted += member.accepted;
  }
  seconds -= speculator_->now();
  backend_->settle(std::move(*step));
  seconds += speculator_->now();
  ++status_->steps;
  for (const Member& member : joined) {
    report(member, joined.size());
  }
  for (auto& [job, planned, state] : saves) {
    job->visit().save(std::move(state), planned);
  }
  // Last, since it may throw, and a job must report each token before it samples the next.
  if (with_drafts && joined.size() == shares.size()) {
    speculator_->observe(drafts, accepted, seconds);
  }
  return true;
}

bool StepRunner::join_with_drafts(Step& step, Member& member) {
  Job& job = *member.job;
  if (!member.decodes || job.drafts().empty()) {
    return false;
  }
  try {
    member.first_output = tiers_->with_room(StateRole::kOrdinary, [&] {
      return step.add_drafts(job.state(), job.pending(), job.drafts());
    });
    member.drafts = job.drafts();
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool StepRunner::join(Step& step, Member& member) {
  Job& job = *member.job;
  const auto tokens = job.pending().first(member.rows);
  const std::optional<Readout>& readout = job.readout();
  try {
    member.first_output = tiers_->with_room(StateRole::kOrdinary, [&] {
      if (member.catches_up && readout && member.saves.empty()) {
        return step.add_branch(
            job.state(), tokens,
            readout->full_vocabulary ? std::span<const Token>() : readout->tokens);
      }
      return step.add(job.state(), tokens,
                      member.catches_up && job.wants_logits() ? Logits::kLast : Logits::kNone);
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
  for (const PlannedSave& planned : member.saves) {
    try {
      saves.push_back({&job, planned, tiers_->with_room(planned.role, [&] {
                         return step.checkpoint(job.state(), planned.length);
                       })});
    } catch (const std::exception&) {
      tiers_->count_save(planned.purpose, false);
    }
  }
}

// Each token is sampled as if there were no drafts, so a draft can change no token.
void StepRunner::sample(Member& member, const StepLogits& logits) {
  Job& job = *member.job;
  if (!member.catches_up || !job.wants_logits()) {
    return;
  }
  try {
    while (job.advance(logits[member.first_output + member.accepted],
                       member.accepted < member.drafts.size()
                           ? std::optional(member.drafts[member.accepted])
                           : std::nullopt)) {
      ++member.accepted;
    }
  } catch (const std::exception&) {
    member.failure = std::current_exception();
  }
}

void StepRunner::report(const Member& member, std::size_t batch) {
  Job& job = *member.job;
  job.found_no_memory = false;
  job.report_progress();
  job.count_drafts(member.drafts.size(), member.accepted);
  status_->prompt_tokens += member.decodes ? 0 : member.rows;
  status_->drafts += member.drafts.empty() ? 0 : 1;
  status_->drafted_tokens += member.drafts.size();
  status_->accepted_tokens += member.accepted;
  for (std::size_t position = 0; position < member.accepted; ++position) {
    ++status_->accepted_by_position[position];
  }
  if (member.failure) {
    job.fail(member.failure);
  } else if (member.catches_up) {
    try {
      job.report(batch);
      status_->generated_tokens += job.is_streaming() ? 1 + member.accepted : 0;
    } catch (const std::exception&) {
      job.fail(std::current_exception());
    }
  }
}

}  // namespace cairn
