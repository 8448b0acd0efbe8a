#include "engine/job.h"

#include <algorithm>
#include <utility>

namespace cairn {
namespace {

std::vector<Token> checked_prompt(std::vector<Token> prompt, std::size_t context) {
  if (prompt.empty()) {
    fail(ErrorCode::kInvalidArgument, "the prompt is empty; give the model something to continue");
  }
  if (prompt.size() >= context) {
    throw ContextOverflow(prompt.size(), context);
  }
  return prompt;
}

void check_tokens(std::span<const Token> tokens, const Tokenizer& tokenizer) {
  for (const Token token : tokens) {
    if (token < 0 || static_cast<std::size_t>(token) >= tokenizer.size()) {
      fail(ErrorCode::kInvalidArgument, "there is no token {} to read the logit of", token);
    }
  }
}

}  // namespace

Job::Job(Request request, const Tokenizer& tokenizer, std::size_t context,
         std::shared_ptr<AnswerChannel> channel)
    : tokenizer_(&tokenizer),
      context_(context),
      max_tokens_(request.readout ? 0 : request.max_tokens),
      top_logprobs_(request.top_logprobs),
      readout_(std::move(request.readout)),
      cache_(std::move(request.cache)),
      wanted_slot_(request.slot),
      tokens_(checked_prompt(std::move(request.prompt), context)),
      text_(request.stop_strings),
      channel_(std::move(channel)) {
  timings_.prompt_tokens = timings_.cached_tokens = tokens_.size();
  if (readout_) {
    check_tokens(readout_->tokens, tokenizer);
  } else {
    sampler_.emplace(tokenizer, request.sampling, tokens_, context);
  }
}

void Job::start(std::size_t slot) {
  started_ = started_.value_or(Clock::now());
  timings_.slot = slot;
}

void Job::resume(SequenceState state) {
  state_ = std::move(state);
  timings_.cache = visit_->report();
  // What a parked job computes again was not cached after all.
  timings_.cached_tokens = std::min(timings_.cached_tokens, state_.length());
}

void Job::advance(std::span<const float> logits, std::size_t batch) {
  Answer part;
  timings_.batch = batch;
  if (readout_) {
    part.scores = read_scores(logits, *readout_);
  } else if (wants_logits()) {
    generate(logits, part);
  }
  const Clock::time_point now = Clock::now();
  prompt_read_ = prompt_read_.value_or(now);
  timings_.prompt_time = *prompt_read_ - *started_;
  timings_.generation_time = now - *prompt_read_;
  timings_.cache_bytes = state_.bytes();
  part.timings = timings_;

  if (stop_reason()) {
    part.text += text_.finish();
    part.stop = stop_reason();
    part.stop_string = text_.found_stop().value_or("");
    outcome_ = Outcome::kFinished;
  }
  channel_->send(std::move(part));
}

void Job::fail(std::exception_ptr failure) {
  outcome_ = Outcome::kFailed;
  channel_->fail(std::move(failure));
}

void Job::generate(std::span<const float> logits, Answer& part) {
  const Token token = sampler_->sample(logits);
  tokens_.push_back(token);
  ++timings_.generated_tokens;
  part.tokens.push_back(token);
  if (top_logprobs_) {
    part.logprobs.push_back(compute_logprobs(logits, token, *top_logprobs_));
  }
  if (std::ranges::count(tokenizer_->end_tokens(), token) == 0) {
    part.text = text_.append(tokenizer_->piece(token, ControlTokens::kHide));
  }
}

std::optional<StopReason> Job::stop_reason() const {
  if (text_.found_stop()) {
    return StopReason::kStopString;
  }
  if (is_streaming() && std::ranges::count(tokenizer_->end_tokens(), tokens_.back()) > 0) {
    return StopReason::kEndToken;
  }
  if (timings_.generated_tokens >= max_tokens_) {
    return StopReason::kMaxTokens;
  }
  if (tokens_.size() >= context_) {
    return StopReason::kContextFull;
  }
  return std::nullopt;
}

}  // namespace cairn
