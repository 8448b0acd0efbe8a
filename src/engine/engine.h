#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/engine_options.h"
#include "engine/generation.h"
#include "engine/request.h"
#include "engine/scheduler.h"
#include "prefix/cache_outline.h"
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
  Engine(Backend& backend, const Tokenizer& tokenizer, const EngineOptions& options,
         std::unique_ptr<StateStore> store = nullptr);
  // Ends the current step, fails the requests that remain, and writes cached states to the store.
  ~Engine();

  const EngineOptions& options() const { return options_; }

  // Checks the request and queues it. Throws kInvalidArgument or ContextOverflow.
  Generation submit(Request request);
  // Queues all at once, so that they can share steps, or none if one is refused.
  std::vector<Generation> submit_all(std::vector<Request> requests);
  // Reads `tokens` into the prefix cache when no request needs the engine, if it is worth it; see
  // IdlePrefill. `cache` is that of the request that they follow on from. Throws kInvalidArgument
  // for an id outside the vocabulary.
  void prefill_when_idle(std::vector<Token> tokens, const CacheRequest& cache);

  // During a long step, as it was before the step.
  EngineStatus status();
  std::vector<SlotStatus> slots();
  // Waits for the current step to end.
  CacheOutline outline(std::size_t most_states);

  // These wait for the current step to end; Slots says what they do. The states that they return
  // take the engine's memory, so drop them soon, and before the engine.
  SavedSlot save_slot(std::size_t slot);
  std::size_t restore_slot(std::size_t slot, SavedSlot saved);
  std::size_t erase_slot(std::size_t slot);
  // An AllocateState that evicts cached states to make room.
  SequenceState allocate_state(std::span<const Token> tokens, const SequenceState& relative);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void serve();
  bool await_work(Lock& lock);
  // The scheduler is the holder's while it has the lock and no step is under way.
  Lock lock_between_steps(std::optional<std::chrono::milliseconds> patience = std::nullopt);
  void take_snapshot();

  const Tokenizer* tokenizer_;
  EngineOptions options_;
  Scheduler scheduler_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::list<Job> arrivals_;
  std::vector<IdlePrefill::Wish> wishes_;
  bool stopping_ = false;
  bool stepping_ = false;
  std::size_t visitors_ = 0;  // Threads that wait for the step to end.
  std::condition_variable step_ended_;
  EngineStatus last_status_;
  std::vector<SlotStatus> last_slots_;
  std::thread thread_;
};

}  // namespace cairn
