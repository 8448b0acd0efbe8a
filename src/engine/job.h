#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/generation.h"
#include "engine/request.h"
#include "kv/sequence_state.h"
#include "text/answer_text.h"
#include "text/sampler.h"

namespace cairn {

// One request inside the engine: its tokens, how far the model has read them, and its answer.
// Any thread may build it; from then on it belongs to the engine's.
//
// Prefill and decode are the same to a job. The model reads the pending tokens, and when none is
// left the job samples one more.
class Job {
 public:
  // Throws kInvalidArgument or ContextOverflow.
  Job(Request request, const Tokenizer& tokenizer, std::size_t context,
      std::shared_ptr<AnswerChannel> channel);

  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Token> pending() const { return tokens().subspan(state_.length()); }
  SequenceState& state() { return state_; }
  const std::optional<std::size_t>& keep_prefix() const { return keep_prefix_; }
  bool wants_logits() const { return max_tokens_ > 0; }
  // Whether it has finished, failed or been cancelled.
  bool is_over() const { return ended_ || channel_->cancelled(); }

  // Leaves the queue with `state`, which holds a proper prefix of tokens().
  void start(SequenceState state);
  // Gives up its memory. Reading its tokens again yields the same state.
  void park() { state_ = {}; }
  // Call when nothing is pending, with the last token's logits if it wants them.
  void advance(std::span<const float> logits);
  void fail(std::exception_ptr failure);

 private:
  using Clock = std::chrono::steady_clock;

  void generate(std::span<const float> logits, Answer& part);
  std::optional<StopReason> stop_reason() const;

  const Tokenizer* tokenizer_;
  std::size_t context_;
  std::size_t max_tokens_;
  std::optional<std::size_t> top_logprobs_;
  std::optional<std::size_t> keep_prefix_;
  std::vector<Token> tokens_;
  Sampler sampler_;
  AnswerText text_;
  std::shared_ptr<AnswerChannel> channel_;

  SequenceState state_;
  Timings timings_;
  std::optional<Clock::time_point> started_;
  std::optional<Clock::time_point> prompt_read_;
  bool ended_ = false;
};

}  // namespace cairn
