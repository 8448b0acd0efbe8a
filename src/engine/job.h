#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "draft/speculator.h"
#include "engine/generation.h"
#include "engine/request.h"
#include "kv/sequence_state.h"
#include "prefix/cache_visit.h"
#include "text/tokenizer.h"

namespace cairn {

class AnswerWriter;

// One request inside the engine: its tokens, how far the model has read them, and its answer.
// Any thread may build it; from then on it belongs to the engine's.
//
// Prefill and decode are the same to a job. The model reads the pending tokens, and when none is
// left the job samples one more.
class Job {
 public:
  enum class Outcome { kNone, kFinished, kFailed };

  // Throws kInvalidArgument or ContextOverflow.
  Job(Request request, const Tokenizer& tokenizer, std::size_t context,
      std::shared_ptr<AnswerChannel> channel);
  ~Job();

  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Token> pending() const { return tokens().subspan(state_.length()); }
  SequenceState& state() { return state_; }
  const SequenceState& state() const { return state_; }
  CacheVisit& visit() { return *visit_; }
  const CacheVisit& visit() const { return *visit_; }
  std::optional<std::size_t> wanted_slot() const { return wanted_slot_; }
  std::size_t slot() const { return timings_.slot; }
  bool is_streaming() const { return timings_.generated_tokens > 0; }
  bool is_decoding() const { return is_streaming() && pending().size() == 1; }
  bool wants_logits() const { return max_tokens_ > 0 || readout_; }
  const std::optional<Readout>& readout() const { return readout_; }
  // Whether it has finished, failed or been cancelled.
  bool is_over() const { return outcome_ != Outcome::kNone || channel_->cancelled(); }
  Outcome outcome() const { return outcome_; }

  // The job as a drafter sees it, with as many drafts as its limits leave room for.
  DraftStream draft_stream();
  // The same with room for none, which cannot throw.
  DraftStream without_drafts();
  std::span<const Token> drafts() const { return draft_track_.drafts; }
  void count_drafts(std::size_t drafted, std::size_t accepted);

  // Joins the queue of the engine that has `tiers`.
  void enter(StateTiers& tiers, bool has_drafter);
  // Leaves the queue, and then goes on from `state`, which holds a proper prefix of tokens(). A
  // parked job does both again: reading its tokens anew yields the same state.
  void start(std::size_t slot);
  void resume(SequenceState state);
  // Call with the last token's logits, if it wants them. Returns whether it then sampled `draft`
  // and goes on, in which case the draft's logits may follow.
  bool advance(std::span<const float> logits, std::optional<Token> draft = std::nullopt);
  // Sends what advance() found, once the step has settled. `batch` jobs took part in it.
  void report(std::size_t batch);
  // Tells how much of the prompt has been read, until the first report().
  void report_progress();
  void fail(std::exception_ptr failure) noexcept;

  // For the scheduler.
  std::size_t awaited = 0;       // The length of a prefix that it waits for another job to read.
  bool found_no_memory = false;  // In its last try, though nobody else seemed to hold any.

 private:
  using Clock = std::chrono::steady_clock;

  void generate(std::span<const float> logits);
  std::optional<StopReason> stop_reason() const;

  std::size_t context_;
  std::size_t max_tokens_;
  std::size_t most_drafts_;
  std::optional<std::size_t> top_logprobs_;
  std::optional<Readout> readout_;
  CacheRequest cache_;
  std::optional<std::size_t> wanted_slot_;
  std::vector<Token> tokens_;
  std::unique_ptr<AnswerWriter> writer_;  // Null for a readout.
  std::shared_ptr<AnswerChannel> channel_;

  std::optional<CacheVisit> visit_;
  SequenceState state_;
  DraftTrack draft_track_;
  Answer unsent_;
  Timings timings_;
  std::optional<Clock::time_point> started_;
  std::optional<Clock::time_point> prompt_read_;
  Outcome outcome_ = Outcome::kNone;
};

}  // namespace cairn
