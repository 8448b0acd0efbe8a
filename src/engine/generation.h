#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/request.h"

namespace cairn {

// What a reader waits for. Waiting for the end spares the engine a wake-up with every token.
enum class Await { kNextPart, kEnd };

// How far the model has read a prompt, in tokens.
struct PromptProgress {
  std::size_t total = 0;
  std::size_t cached = 0;
  std::size_t processed = 0;     // Cached ones included.
  Timings::Milliseconds time{};  // Since the request left the queue.
};

// Carries one answer from the engine's thread to one reader. The engine never waits for the
// reader: parts that are not yet taken are joined.
class AnswerChannel {
 public:
  void send(Answer part);
  // Replaces the last, and wakes nobody.
  void send_progress(const PromptProgress& progress);
  void fail(std::exception_ptr failure);
  bool cancelled() const { return cancelled_; }

  std::optional<Answer> take(Await what, std::chrono::milliseconds timeout);
  std::optional<PromptProgress> take_progress();
  void cancel() { cancelled_ = true; }

 private:
  bool is_ready() const;

  std::mutex mutex_;
  std::condition_variable ready_;
  Await awaited_ = Await::kEnd;
  std::optional<Answer> unread_;
  std::optional<PromptProgress> progress_;
  std::exception_ptr failure_;
  std::atomic<bool> cancelled_ = false;
};

// The caller's end of a submitted request. Destroying it cancels the request before the next
// step. One thread at a time may call it, and it may outlive the engine.
class Generation {
 public:
  explicit Generation(std::shared_ptr<AnswerChannel> channel) : channel_(std::move(channel)) {}
  Generation(Generation&&) = default;
  Generation& operator=(Generation&&) = delete;
  ~Generation();

  // What is new, or nothing if the time runs out first. Both throw what made the request fail.
  std::optional<Answer> take(Await what, std::chrono::milliseconds timeout) {
    return channel_->take(what, timeout);
  }
  // The latest, if there is news. That of the whole prompt is there before the first part.
  std::optional<PromptProgress> take_progress() { return channel_->take_progress(); }
  // Waits for all the rest.
  Answer finish();

 private:
  std::shared_ptr<AnswerChannel> channel_;
};

}  // namespace cairn
