#include "engine/job.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "engine/answer_writer.h"

namespace cairn {
namespace {

void check_prompt(std::span<const Token> prompt, std::size_t context) {
  if (prompt.empty()) {
    fail(ErrorCode::kInvalidArgument, "the prompt is empty; give the model something to continue");
  }
  if (prompt.size() >= context) {
    throw ContextOverflow(prompt.size(), context);
  }
}

}  // namespace

Job::Job(Request request, const Tokenizer& tokenizer, std::size_t context,
         std::shared_ptr<AnswerChannel> channel)
    : context_(context),
      max_tokens_(request.readout ? 0 : request.max_tokens),
      most_drafts_(request.most_drafts),
      top_logprobs_(request.top_logprobs),
      readout_(std::move(request.readout)),
      cache_(std::move(request.cache)),
      wanted_slot_(request.slot),
      channel_(std::move(channel)) {
  check_prompt(request.prompt, context);
  if (readout_) {
    tokenizer.check(readout_->tokens);
  } else {
    writer_ = std::make_unique<AnswerWriter>(request, tokenizer, context);
    timings_.reasoning_tokens = writer_->reasoning_tokens();
  }
  tokens_ = std::move(request.prompt);
  timings_.prompt_tokens = timings_.cached_tokens = tokens_.size();
}

Job::~Job() = default;

void Job::enter(StateTiers& tiers, bool has_drafter) {
  visit_.emplace(tiers, std::move(cache_));
  timings_.has_drafter = has_drafter;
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
  report_progress();
}

DraftStream Job::draft_stream() {
  // The step's last token is the target's own.
  const std::size_t left =
      std::min(max_tokens_ - timings_.generated_tokens, context_ - tokens_.size());
  std::size_t most = std::min(most_drafts_, std::max<std::size_t>(left, 1) - 1);
  // A step with drafts leaves no checkpoint.
  const std::size_t length = state_.length();
  if (const auto saves = visit_->plan().due(length, length + 1 + std::min(most, kMostDraftTokens));
      !saves.empty()) {
    most = std::max<std::size_t>(saves.front().length - length, 2) - 2;
  }
  DraftStream stream = without_drafts();
  stream.most = most;
  return stream;
}

DraftStream Job::without_drafts() {
  return {{tokens_, &state_, timings_.prompt_tokens, visit_->salt(), visit_->is_enabled()},
          &draft_track_,
          0};
}

void Job::count_drafts(std::size_t drafted, std::size_t accepted) {
  timings_.drafted_tokens += drafted;
  timings_.accepted_tokens += accepted;
}

bool Job::advance(std::span<const float> logits, std::optional<Token> draft) {
  if (readout_) {
    unsent_.scores = read_scores(logits, *readout_);
  } else {
    generate(logits);
  }
  return draft == tokens_.back() && !stop_reason();
}

void Job::report(std::size_t batch) {
  Answer part = std::exchange(unsent_, {});
  timings_.batch = batch;
  const Clock::time_point now = Clock::now();
  prompt_read_ = prompt_read_.value_or(now);
  timings_.prompt_time = *prompt_read_ - *started_;
  timings_.generation_time = now - *prompt_read_;
  timings_.cache_bytes = state_.bytes();
  part.timings = timings_;

  if (stop_reason()) {
    if (writer_) {
      part.text += writer_->finish();
      part.stop_string = writer_->stop_string();
    }
    part.stop = stop_reason();
    outcome_ = Outcome::kFinished;
  }
  channel_->send(std::move(part));
}

void Job::report_progress() {
  if (started_ && !prompt_read_) {
    channel_->send_progress({.total = timings_.prompt_tokens,
                             .cached = timings_.cached_tokens,
                             .processed = state_.length(),
                             .time = Clock::now() - *started_});
  }
}

void Job::fail(std::exception_ptr failure) noexcept {
  outcome_ = Outcome::kFailed;
  // Without drafts, the tokens before the fault would have been sent.
  if (!unsent_.tokens.empty()) {
    unsent_.timings = timings_;
    unsent_.logprobs.resize(std::min(unsent_.logprobs.size(), unsent_.tokens.size()));
    try {
      channel_->send(std::exchange(unsent_, {}));
    } catch (const std::bad_alloc&) {
      spdlog::debug("a failed request lost its last tokens, for lack of memory");
    }
  }
  channel_->fail(std::move(failure));
}

void Job::generate(std::span<const float> logits) {
  Answer& part = unsent_;
  const Token token = writer_->write(logits, tokens_, part);
  tokens_.push_back(token);
  ++timings_.generated_tokens;
  timings_.reasoning_tokens = writer_->reasoning_tokens();
  if (top_logprobs_) {
    part.logprobs.push_back(compute_logprobs(logits, token, *top_logprobs_));
  }
  // Last, so that fail() sends no token without its log-probability.
  part.tokens.push_back(token);
}

std::optional<StopReason> Job::stop_reason() const {
  if (writer_ && writer_->stop_reason()) {
    return writer_->stop_reason();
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
