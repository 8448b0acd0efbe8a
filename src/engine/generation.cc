#include "engine/generation.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/make_room.h"

namespace cairn {

namespace {

// Whole or not at all, since readers count on a log-probability for each token.
void join_parts(Answer& unread, Answer part) {
  make_room(unread.tokens, unread.tokens.size() + part.tokens.size());
  make_room(unread.logprobs, unread.logprobs.size() + part.logprobs.size());
  unread.text += part.text;
  unread.tokens.insert(unread.tokens.end(), part.tokens.begin(), part.tokens.end());
  std::ranges::move(part.logprobs, std::back_inserter(unread.logprobs));
  unread.timings = part.timings;
  unread.stop = part.stop;
  unread.stop_string = std::move(part.stop_string);
  unread.loop = part.loop;
  unread.scores = std::move(part.scores);
}

}  // namespace

void AnswerChannel::send(Answer part) {
  std::unique_lock lock(mutex_);
  if (unread_) {
    join_parts(*unread_, std::move(part));
  } else {
    unread_ = std::move(part);
  }
  if (is_ready()) {
    lock.unlock();
    ready_.notify_one();
  }
}

void AnswerChannel::send_progress(const PromptProgress& progress) {
  const std::scoped_lock lock(mutex_);
  progress_ = progress;
}

void AnswerChannel::fail(std::exception_ptr failure) {
  const std::scoped_lock lock(mutex_);
  failure_ = std::move(failure);
  ready_.notify_one();
}

std::optional<Answer> AnswerChannel::take(Await what, std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  awaited_ = what;
  if (!ready_.wait_for(lock, timeout, [&] { return is_ready(); })) {
    return std::nullopt;
  }
  if (failure_ && (what == Await::kEnd || !unread_)) {
    std::rethrow_exception(failure_);
  }
  return std::exchange(unread_, std::nullopt);
}

std::optional<PromptProgress> AnswerChannel::take_progress() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(progress_, std::nullopt);
}

bool AnswerChannel::is_ready() const {
  return failure_ || (unread_ && (awaited_ == Await::kNextPart || unread_->stop));
}

Generation::~Generation() {
  if (channel_) {
    channel_->cancel();
  }
}

Answer Generation::finish() {
  while (true) {
    if (std::optional<Answer> answer = take(Await::kEnd, std::chrono::hours(1))) {
      return std::move(*answer);
    }
  }
}

}  // namespace cairn
