#include "engine/engine.h"

#include <memory>
#include <utility>

#include "engine/vocabulary_check.h"

namespace cairn {

Engine::Engine(Backend& backend, const Tokenizer& tokenizer, const EngineOptions& options)
    : tokenizer_(&tokenizer), options_(options), scheduler_(backend, options) {
  check_vocabulary(tokenizer, backend.program());
  thread_ = std::thread([this] { serve(); });
}

Engine::~Engine() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

Generation Engine::submit(Request request) {
  const auto channel = std::make_shared<AnswerChannel>();
  std::list<Job> job;
  job.emplace_back(std::move(request), *tokenizer_, options_.context, channel);
  {
    const std::scoped_lock lock(mutex_);
    arrivals_.splice(arrivals_.end(), job);
  }
  woken_.notify_one();
  return Generation(channel);
}

void Engine::serve() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      woken_.wait(lock, [&] { return stopping_ || !arrivals_.empty() || !scheduler_.is_idle(); });
      scheduler_.enqueue(arrivals_);
      if (stopping_) {
        break;
      }
    }
    try {
      scheduler_.step();
    } catch (const std::bad_alloc&) {
      // The scheduler's own bookkeeping found no memory, which is no one request's fault.
      scheduler_.fail_all(std::current_exception());
    }
  }
  scheduler_.fail_all(std::make_exception_ptr(Error(ErrorCode::kIo, "the engine has stopped")));
}

}  // namespace cairn
