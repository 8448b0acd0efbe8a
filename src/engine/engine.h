#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "engine/engine_options.h"
#include "engine/generation.h"
#include "engine/request.h"
#include "engine/scheduler.h"
#include "program/backend.h"
#include "text/tokenizer.h"

namespace cairn {

// The one thread that owns mutable state: requests in, answers out. Any thread may submit.
//
//   Engine engine(backend, tokenizer, options);
//   const Answer answer = engine.submit(request).finish();
//
// The back end and the tokenizer must outlive it, and nothing else may run the back end meanwhile.
class Engine {
 public:
  // Throws kBadModel if the tokenizer and the model differ in their number of tokens.
  Engine(Backend& backend, const Tokenizer& tokenizer, const EngineOptions& options);
  // Ends the current step, then fails the requests that remain.
  ~Engine();

  const EngineOptions& options() const { return options_; }

  // Checks the request and queues it. Throws kInvalidArgument or ContextOverflow.
  Generation submit(Request request);

 private:
  void serve();

  const Tokenizer* tokenizer_;
  EngineOptions options_;
  Scheduler scheduler_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::list<Job> arrivals_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cairn
