#include "engine/generation.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace cairn {

namespace {

// Like reserve, but doubling, so that an answer that is read only at its end stays linear.
template <class List>
void make_room_for_more(List& list, std::size_t more) {
  if (list.size() + more > list.capacity()) {
    list.reserve(std::max(list.size() + more, 2 * list.capacity()));
  }
}

// Whole or not at all, since readers count on a log-probability for each token.
void join_parts(Answer& unread, Answer part) {
  make_room_for_more(unread.tokens, part.tokens.size());
  make_room_for_more(unread.logprobs, part.logprobs.size());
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
