#include "engine/scheduler.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "engine/step_rows.h"

namespace cairn {
namespace {

// How long a step that has nothing to compute waits, before it looks for new requests again.
constexpr std::chrono::milliseconds kPause{2};

// How much of `job` could come from `other`.
std::size_t shareable(const Job& job, const Job& other) {
  const std::size_t most =
      std::min(other.visit().shares_with(job.visit()), job.tokens().size() - 1);
  return common_length(job.tokens().first(most), other.tokens());
}

// The records that `job`, in `state`, has in common with a running job that is older.
std::size_t bytes_shared(const CacheLayout& layout, const std::list<Job>& running, const Job& job,
                         const SequenceState& state) {
  std::size_t shared = 0;
  for (auto older = running.begin(); older != running.end() && &*older != &job; ++older) {
    shared = std::max(shared, state.record_bytes_shared_with(layout, older->state()));
  }
  return shared;
}

// Its tokens beyond those records. Equal tokens in pages of their own take room of their own.
std::size_t own_tokens(const CacheLayout& layout, const std::list<Job>& running, const Job& job,
                       const SequenceState& state) {
  std::size_t page_bytes = 0;
  for (const PageGroup& group : layout.groups()) {
    page_bytes += group.window == 0 ? group.record_bytes : 0;
  }
  const std::size_t shared = bytes_shared(layout, running, job, state);
  return job.tokens().size() - (shared > 0 ? shared / page_bytes * kPageTokens : 0);
}

// Whether the running jobs' own tokens and `more` exceed `most`.
bool exceeds_tokens(const CacheLayout& layout, const std::list<Job>& running, std::size_t more,
                    std::size_t most) {
  if (most == PagePool::kUnlimited) {
    return false;
  }
  for (const Job& job : running) {
    more += own_tokens(layout, running, job, job.state());
  }
  return more > most;
}

// What `work` throws fails `job` and no other.
template <class Work>
void on_behalf_of(Job& job, const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    job.fail(std::current_exception());
  }
}

}  // namespace

Scheduler::Scheduler(Backend& backend, const EngineOptions& options,
                     std::unique_ptr<StateStore> store)
    : options_(options),
      pool_(options.layout(backend.program().state), options.cache_bytes),
      tiers_(pool_, options.prefix, options.context, std::move(store)),
      slots_(options.parallel, tiers_),
      speculator_(options.drafting, backend, pool_),
      runner_(backend, pool_, tiers_, speculator_, status_),
      // A new request waits for such a step no longer than a stream waits for its next token.
      idle_prefill_(backend, pool_, tiers_,
                    std::clamp<std::size_t>(options.rows_beside_streams, 1, options.step_rows)) {
  ensure(options.parallel > 0 && options.step_rows > 0, "a step has room for a row");
  ensure(pool_.layout().peak_bytes(options.context, options.step_rows) <= options.cache_bytes,
         "the cache holds one whole context");
  if (ExpertMemory* experts = streamed_experts(backend)) {
    split_.emplace(*experts, pool_, tiers_, options);
  }
}

void Scheduler::enqueue(std::list<Job>& jobs) {
  for (Job& job : jobs) {
    on_behalf_of(job, [&] { job.enter(tiers_, speculator_.is_enabled()); });
  }
  waiting_.splice(waiting_.end(), jobs);
}

void Scheduler::step() {
  if (!has_jobs() && idle_prefill_.has_work()) {
    idle_prefill_.step();
    return;
  }
  idle_prefill_.give_way();
  remove_ended_jobs();
  try {
    step_jobs();
  } catch (const std::exception&) {
    // The step's own bookkeeping failed, as for lack of memory. No job is to blame, but to give up
    // none could mean to try for ever.
    const auto is_live = [](const Job& job) { return !job.is_over(); };
    const auto youngest = std::find_if(running_.rbegin(), running_.rend(), is_live);
    if (youngest != running_.rend()) {
      youngest->fail(std::current_exception());
    }
  }
  remove_ended_jobs();
}

void Scheduler::step_jobs() {
  start_waiting_jobs();
  while (bytes_needed_by_running() > options_.cache_bytes || overfills_the_device(nullptr)) {
    park_youngest();
  }
  finish_reads();
  remove_ended_jobs();
  if (split_) {
    collect_rent();
  }
  if (const std::vector<Share> shares = plan(); !shares.empty() && !run(shares)) {
    // Memory is held outside the running jobs, as for a slot file, or the system has no more.
    if (running_.size() > 1) {
      park_youngest();
      is_short_of_memory_ = true;
    }
    std::this_thread::sleep_for(kPause);
  }
}

// A waiting job is sure to need its state, and memory that is held elsewhere too costs no rent.
void Scheduler::collect_rent() {
  std::vector<Lookup> wanted;
  wanted.reserve(waiting_.size());
  for (const Job& job : waiting_) {
    wanted.push_back(tiers_.memory().find(job.visit().salt(), job.tokens()));
  }
  split_->collect_rent();
}

bool Scheduler::run(std::span<const Share> shares) {
  std::size_t spare_rows = options_.step_rows;
  for (const Share& share : shares) {
    spare_rows -= share.rows;
  }
  const std::size_t prompt_tokens = status_.prompt_tokens;
  const std::size_t generated_tokens = status_.generated_tokens;
  if (split_) {
    split_->begin_step();
  }
  const auto since = std::chrono::steady_clock::now();
  const bool has_run = runner_.run(shares, spare_rows);
  if (split_) {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - since;
    split_->observe(status_.prompt_tokens - prompt_tokens,
                    status_.generated_tokens - generated_tokens, time.count());
  }
  return has_run;
}

void Scheduler::fail_all(const std::exception_ptr& failure) {
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (Job& job : *jobs) {
      if (!job.is_over()) {
        job.fail(failure);
      }
    }
  }
  remove_ended_jobs();
}

void Scheduler::remove_ended_jobs() {
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (auto job = jobs->begin(); job != jobs->end();) {
      if (!job->is_over()) {
        ++job;
        continue;
      }
      std::list<Job> ended;
      ended.splice(ended.end(), *jobs, job++);
      const Job::Outcome outcome = ended.front().outcome();
      ++(outcome == Job::Outcome::kFinished ? status_.finished
         : outcome == Job::Outcome::kFailed ? status_.failed
                                            : status_.cancelled);
      if (jobs == &running_) {
        is_short_of_memory_ = false;
        stop_running(ended.front());
      }
    }
  }
}

void Scheduler::stop_running(Job& job) {
  if (speculator_.is_enabled() && job.is_streaming()) {
    speculator_.leave(job.without_drafts());
  }
  SequenceState state = std::exchange(job.state(), {});
  try {
    slots_.vacate(job.slot(), job.visit().salt(), state.tokens());
  } catch (const std::bad_alloc&) {
    spdlog::warn("slot {} is empty, for lack of memory", job.slot());
  }
  job.visit().leave(std::move(state));
}

void Scheduler::park_youngest() {
  ++status_.parked;
  waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  stop_running(waiting_.front());
}

void Scheduler::start_waiting_jobs() {
  if (is_short_of_memory_) {
    return;
  }
  // Every running job gets at least a row in each step.
  const std::size_t most = std::min(options_.parallel, options_.step_rows);
  for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < most;) {
    const auto place = next++;
    bool has_room = true;
    on_behalf_of(*place, [&] { has_room = try_to_start(place); });
    if (!has_room) {
      return;
    }
  }
}

// Returns false if the job does not fit, and so those behind it must wait too.
bool Scheduler::try_to_start(std::list<Job>::iterator place) {
  Job& job = *place;
  if (is_following(job)) {
    return true;
  }
  CacheVisit::Offer offer = job.visit().look_up(job.tokens());
  borrow_from_running(job, offer.in_memory);
  offer.in_store = offer.in_store > offer.in_memory.state.length() ? offer.in_store : 0;
  if ((offer.in_store > 0 && shares_pages_being_read(job)) ||
      follow_a_running_job(job, offer.length())) {
    return true;
  }
  const SequenceState none;
  const SequenceState& start = offer.in_store > 0 ? none : offer.in_memory.state;
  const std::size_t tokens = own_tokens(pool_.layout(), running_, job, start);
  if (bytes_needed_by_running() + bytes_needed(job, start) > options_.cache_bytes ||
      (!running_.empty() &&
       exceeds_tokens(pool_.layout(), running_, tokens, options_.running_tokens)) ||
      overfills_a_step_of_branches(job, offer.length()) || overfills_the_device(&job)) {
    return false;
  }
  job.start(slots_.occupy(job.wanted_slot()));
  running_.splice(running_.end(), waiting_, place);
  if (std::optional<SequenceState> state = job.visit().accept(std::move(offer), job.tokens())) {
    job.resume(std::move(*state));
  }
  return true;
}

void Scheduler::borrow_from_running(const Job& job, Lookup& found) const {
  for (const Job& other : running_) {
    const std::size_t length = std::min(shareable(job, other), other.state().length());
    if (length > found.state.length() && other.state().holds_prefix(pool_.layout(), length)) {
      found.state = other.state().prefix(pool_.layout(), length);
      found.source = CacheSource::kLive;
    }
  }
}

bool Scheduler::is_following(const Job& job) const {
  return job.awaited > 0 && std::ranges::any_of(running_, [&](const Job& other) {
           return other.state().length() < job.awaited && shareable(job, other) >= job.awaited;
         });
}

bool Scheduler::shares_pages_being_read(const Job& job) const {
  return std::ranges::any_of(running_, [&](const Job& other) {
    return other.visit().is_reading() && shareable(job, other) >= kPageTokens;
  });
}

bool Scheduler::follow_a_running_job(Job& job, std::size_t offered) {
  Job* leader = nullptr;
  std::size_t longest = offered;
  for (Job& other : running_) {
    const std::size_t length = shareable(job, other);
    // Even a short trunk is worth the wait, since every branch would read it again.
    const bool is_trunk = length == job.visit().shares_with(other.visit());
    if ((is_trunk || length > offered + kNearTokens) && length > longest &&
        length > other.state().length()) {
      leader = &other;
      longest = length;
    }
  }
  job.awaited = 0;
  if (leader != nullptr) {
    job.awaited = leader->visit().plan().add_junction(longest, leader->state().length());
    ++status_.shared_prefills;
  }
  return leader != nullptr;
}

// A branch that runs within one step needs no recurrent state of its own, so it waits for the next
// step if other branches fill this one.
bool Scheduler::overfills_a_step_of_branches(const Job& job, std::size_t offered) const {
  std::size_t rows = 0;
  for (const Job& other : running_) {
    const bool is_whole = other.readout() && other.pending().size() <= options_.step_rows;
    rows += is_whole ? other.pending().size() : 0;
  }
  return job.readout() && rows > 0 && rows + job.tokens().size() - offered > options_.step_rows;
}

// The tokens of `joining` depend on the state that it starts from, so the caller adds those.
bool Scheduler::overfills_the_device(const Job* joining) const {
  const auto is_stream = [](const Job& job) { return !job.readout(); };
  auto streams = static_cast<std::size_t>(std::ranges::count_if(running_, is_stream));
  streams += joining != nullptr && is_stream(*joining) ? 1 : 0;
  const std::size_t jobs = running_.size() + (joining != nullptr ? 1 : 0);
  return jobs > 1 && (streams > options_.running_streams ||
                      exceeds_tokens(pool_.layout(), running_, 0, options_.running_tokens));
}

void Scheduler::finish_reads() {
  const auto is_reading = [](const Job& job) { return job.visit().is_reading(); };
  auto timeout = std::ranges::all_of(running_, is_reading) ? kPause : std::chrono::milliseconds();
  for (Job& job : running_) {
    if (!is_reading(job)) {
      continue;
    }
    on_behalf_of(job, [&] {
      if (std::optional<SequenceState> state =
              job.visit().finish_reading(job.tokens(), std::exchange(timeout, {}))) {
        job.resume(std::move(*state));
      }
    });
  }
}

// Beyond what the running jobs that are older than `job` need.
std::size_t Scheduler::bytes_needed(const Job& job, const SequenceState& state) const {
  return pool_.layout().peak_bytes(job.tokens().size(), options_.step_rows) -
         bytes_shared(pool_.layout(), running_, job, state);
}

std::size_t Scheduler::bytes_needed_by_running() const {
  std::size_t bytes = 0;
  for (const Job& job : running_) {
    bytes += bytes_needed(job, job.state());
  }
  return bytes;
}

std::vector<Share> Scheduler::plan() {
  std::vector<Share> shares;
  std::vector<std::size_t> pending;
  bool has_stream = false;
  for (Job& job : running_) {
    if (!job.visit().is_reading()) {
      shares.push_back({&job, 0});
      pending.push_back(job.pending().size());
      has_stream = has_stream || job.is_decoding();
    }
  }
  const std::size_t spare = options_.step_rows - shares.size();
  const std::vector<std::size_t> rows =
      share_rows(pending, has_stream ? std::min(spare, options_.rows_beside_streams) : spare);
  for (std::size_t index = 0; index < shares.size(); ++index) {
    shares[index].rows = rows[index];
  }
  return shares;
}

EngineStatus Scheduler::status() const {
  EngineStatus status = status_;
  status.running = running_.size();
  status.waiting = waiting_.size();
  status.idle_prefill_tokens = idle_prefill_.tokens_read();
  status.used_bytes = pool_.used_bytes();
  status.most_used_bytes = pool_.most_used_bytes();
  status.budget_bytes = pool_.budget_bytes();
  status.prefix = tiers_.counters();
  if (tiers_.store() != nullptr) {
    status.store = tiers_.store()->counters();
  }
  if (split_) {
    status.split = split_->status();
  }
  return status;
}

}  // namespace cairn
