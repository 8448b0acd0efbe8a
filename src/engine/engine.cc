#include "engine/engine.h"

#include <spdlog/spdlog.h>

#include <memory>
#include <utility>

#include "engine/vocabulary_check.h"

namespace cairn {
namespace {

constexpr std::chrono::milliseconds kStatusPatience{100};
// An agent's next turn often comes at once and retires the last one's states, unwritten.
constexpr std::chrono::seconds kQuietBeforeWriting{5};
// A busy server is never quiet, and others can take over only the conversations that it has
// written.
constexpr std::chrono::seconds kBusyBeforeWriting{10};

// The store is only a cache, so nothing else fails with it.
template <class Write>
void try_to_store(const Write& write) {
  try {
    write();
  } catch (const std::exception& error) {
    spdlog::warn("cached states were not written: {}", error.what());
  }
}

// Waits for earlier writes, since a queue for a slow device would hold ever more memory.
void write_back_if_due(StateTiers& tiers, std::chrono::steady_clock::time_point& due) {
  const auto now = std::chrono::steady_clock::now();
  if (now >= due && tiers.store() != nullptr && tiers.store()->pending_writes() == 0) {
    try_to_store([&] { tiers.write_back(); });
    due = now + kBusyBeforeWriting;
  }
}

}  // namespace

Engine::Engine(Backend& backend, const Tokenizer& tokenizer, const EngineOptions& options,
               std::unique_ptr<StateStore> store)
    : tokenizer_(&tokenizer), options_(options), scheduler_(backend, options, std::move(store)) {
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
  std::vector<Request> requests;
  requests.push_back(std::move(request));
  return std::move(submit_all(std::move(requests)).front());
}

std::vector<Generation> Engine::submit_all(std::vector<Request> requests) {
  std::list<Job> jobs;
  std::vector<Generation> generations;
  generations.reserve(requests.size());
  for (Request& request : requests) {
    const auto channel = std::make_shared<AnswerChannel>();
    jobs.emplace_back(std::move(request), *tokenizer_, options_.context, channel);
    generations.emplace_back(channel);
  }
  {
    const std::scoped_lock lock(mutex_);
    arrivals_.splice(arrivals_.end(), jobs);
  }
  woken_.notify_one();
  return generations;
}

void Engine::prefill_when_idle(std::vector<Token> tokens, const CacheRequest& cache) {
  tokenizer_->check(tokens);
  if (!options_.prefix.idle_prefill || !cache.enabled || tokens.size() >= options_.context) {
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    wishes_.push_back({std::move(tokens), cache.salt});
  }
  woken_.notify_one();
}

Engine::Lock Engine::lock_between_steps(std::optional<std::chrono::milliseconds> patience) {
  Lock lock(mutex_);
  const auto is_between_steps = [&] { return !stepping_; };
  ++visitors_;
  if (patience) {
    step_ended_.wait_for(lock, *patience, is_between_steps);
  } else {
    step_ended_.wait(lock, is_between_steps);
  }
  --visitors_;
  woken_.notify_one();
  return lock;
}

void Engine::take_snapshot() {
  if (!stepping_) {
    last_status_ = scheduler_.status();
    last_slots_ = scheduler_.slots().status();
  }
}

EngineStatus Engine::status() {
  const Lock lock = lock_between_steps(kStatusPatience);
  take_snapshot();
  EngineStatus status = last_status_;
  status.waiting += arrivals_.size();
  return status;
}

std::vector<SlotStatus> Engine::slots() {
  const Lock lock = lock_between_steps(kStatusPatience);
  take_snapshot();
  return last_slots_;
}

CacheOutline Engine::outline(std::size_t most_states) {
  const Lock lock = lock_between_steps();
  return outline_cache(scheduler_.tiers().memory().tree(), most_states);
}

SavedSlot Engine::save_slot(std::size_t slot) {
  const Lock lock = lock_between_steps();
  return scheduler_.slots().save(slot);
}

std::size_t Engine::restore_slot(std::size_t slot, SavedSlot saved) {
  const Lock lock = lock_between_steps();
  return scheduler_.slots().restore(slot, std::move(saved));
}

std::size_t Engine::erase_slot(std::size_t slot) {
  const Lock lock = lock_between_steps();
  // Otherwise a prefill could bring the conversation back.
  wishes_.clear();
  scheduler_.idle_prefill().clear();
  return scheduler_.slots().erase(slot);
}

SequenceState Engine::allocate_state(std::span<const Token> tokens, const SequenceState& relative) {
  const Lock lock = lock_between_steps();
  return scheduler_.tiers().allocate(tokens, relative);
}

// Returns false when it is time to stop.
bool Engine::await_work(Lock& lock) {
  const auto has_work = [&] {
    const bool has_news = !arrivals_.empty() || !wishes_.empty();
    return stopping_ || (visitors_ == 0 && (has_news || !scheduler_.is_idle()));
  };
  if (!woken_.wait_for(lock, kQuietBeforeWriting, has_work)) {
    try_to_store([&] { scheduler_.tiers().write_back(); });
    woken_.wait(lock, has_work);
  }
  scheduler_.enqueue(arrivals_);
  return !stopping_;
}

void Engine::serve() {
  Lock lock(mutex_);
  std::chrono::steady_clock::time_point write_due;
  while (await_work(lock)) {
    write_back_if_due(scheduler_.tiers(), write_due);
    try {
      for (IdlePrefill::Wish& wish : std::exchange(wishes_, {})) {
        scheduler_.idle_prefill().add(std::move(wish));
      }
      take_snapshot();
    } catch (const std::bad_alloc&) {
      spdlog::debug("dropped an idle prefill or a status, for lack of memory");
    }
    stepping_ = true;
    lock.unlock();
    scheduler_.step();
    lock.lock();
    stepping_ = false;
    step_ended_.notify_all();
  }
  try {
    fail(ErrorCode::kIo, "the engine has stopped");
  } catch (const std::exception&) {
    // That error, or else the lack of memory for it.
    scheduler_.fail_all(std::current_exception());
  }
  try_to_store([&] { scheduler_.tiers().write_back_all(); });
}

}  // namespace cairn
