#include "cli/memory_budget.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/machine.h"
#include "cli/cache_summary.h"
#include "cli/process_memory.h"
#include "cli/table.h"
#include "cpu/cpu_memory.h"
#include "cpu/draft_log.h"
#include "engine/cache_fit.h"

namespace cairn {
namespace {

// A context that has to shrink anyway is worth a shorter step only while that adds this share.
constexpr std::size_t kWorthwhileShare = 16;
// A server with less would start only to refuse every request.
constexpr std::size_t kLeastContext = 512;

std::size_t left_of(std::size_t budget, std::size_t spent) {
  return budget - std::min(budget, spent);
}

}  // namespace

std::size_t default_memory_budget() {
  return usable_memory_bytes() / 5 * 4;
}

MemoryBudget::MemoryBudget(const ModelOptions& options, const ModelFile& file,
                           const Program& program, const Offload& offload)
    : options_(&options),
      program_(&program),
      offload_(offload),
      file_bytes_(left_of(file.size_bytes(), offload.device_bytes().weights) +
                  offload.shared_bytes()),
      weight_bytes_(offload.on_cpu() ? cpu_weight_bytes(program, options.cpu)
                                     : offload.memory.host_weights),
      experts_(offload.on_cpu() ? expert_footprint(program, options.cpu)
                                : offload.memory.host_experts),
      vocabulary_bytes_(vocabulary_bytes(file.metadata())),
      cpu_{thread_count(options.cpu), options.cpu.instruction_set},
      budget_(options.memory_budget.value_or(default_memory_budget())),
      // A model that outgrows the default budget may still run, so it is left to try.
      least_room_(options.memory_budget ? 0 : usable_memory_bytes() / 10) {}

std::vector<MemoryPart> MemoryBudget::parts(const EngineOptions& plan) const {
  const std::size_t running = std::min(plan.parallel, plan.step_rows);
  std::vector<MemoryPart> parts = {{"weights", weight_bytes_ - streamed_bytes(plan)},
                                   {"scratch", scratch_bytes(plan)},
                                   {"vocabulary", vocabulary_bytes_},
                                   {"requests", running * request_bytes(program_->vocabulary_size)},
                                   {"process", process_bytes(cpu_.threads)}};
  if (plan.drafting.bytes > 0) {
    parts.push_back({"drafts", plan.drafting.bytes});
  }
  if (offload_.shared_bytes() > 0) {
    parts.push_back({"device", offload_.shared_bytes()});
  }
  if (plan.pinned_expert_bytes) {
    parts.push_back({"experts", *plan.pinned_expert_bytes});
  }
  parts.push_back({"cache", plan.cache_bytes});
  return parts;
}

std::size_t MemoryBudget::streamed_bytes(const EngineOptions& plan) const {
  return plan.streams_experts ? experts_.resident_bytes : 0;
}

std::size_t MemoryBudget::scratch_bytes(const EngineOptions& plan) const {
  const ExpertFootprint streaming = plan.streams_experts ? experts_ : ExpertFootprint();
  if (!offload_.on_cpu()) {
    return offload_.memory.host_scratch + streaming.scratch_bytes;
  }
  const std::size_t running = std::min(plan.parallel, plan.step_rows);
  const std::size_t drafts = std::min(plan.drafting.most_rows(), plan.step_rows - 1);
  const std::size_t outputs = std::min(running + drafts, plan.step_rows);
  return cpu_scratch_bytes(*program_, cpu_, plan.step_rows, outputs) +
         DraftLog::scratch_bytes(*program_, drafts) + streaming.scratch_bytes +
         running * streaming.undo_bytes;
}

std::size_t MemoryBudget::room_for_backend(const EngineOptions& plan) const {
  const std::size_t backend =
      weight_bytes_ - streamed_bytes(plan) + scratch_bytes(plan) + offload_.shared_bytes();
  return left_of(budget_, bytes_beside_cache(plan) - backend + plan.bytes_needed(program_->state));
}

std::string MemoryBudget::describe(const EngineOptions& plan) const {
  std::vector<std::string> words;
  for (const MemoryPart& part : parts(plan)) {
    words.push_back(fmt::format("{} {}", part.name, format_mib(part.bytes)));
  }
  return fmt::to_string(fmt::join(words, ", "));
}

std::string MemoryBudget::describe_experts(const EngineOptions& plan) const {
  if (experts_.experts == 0) {
    return {};
  }
  if (!plan.streams_experts) {
    return fmt::format("all {} resident, in {}", experts_.experts,
                       format_mib(experts_.resident_bytes));
  }
  return fmt::format(
      "{} streamed from disk; up to {} of their {} stay in memory, {}", experts_.experts,
      format_mib(plan.pinned_expert_bytes.value_or(std::min(plan.cache_bytes, experts_.bytes))),
      format_mib(experts_.bytes),
      plan.pinned_expert_bytes ? "as --expert-cache says" : "in what the cache leaves free");
}

std::size_t MemoryBudget::total_bytes(const EngineOptions& plan) const {
  std::size_t bytes = 0;
  for (const MemoryPart& part : parts(plan)) {
    bytes += part.bytes;
  }
  return bytes;
}

std::size_t MemoryBudget::bytes_beside_cache(const EngineOptions& plan) const {
  return total_bytes(plan) - plan.cache_bytes;
}

std::size_t MemoryBudget::cache_room(const EngineOptions& plan) const {
  return std::max(left_of(budget_, bytes_beside_cache(plan)), least_room_);
}

std::size_t MemoryBudget::mib_needed(const EngineOptions& plan) const {
  return divide_up(bytes_beside_cache(plan) + plan.bytes_needed(program_->state), kMiB);
}

// Its `cache_bytes` is the most with which a start is allowed, over the budget if need be.
EngineOptions MemoryBudget::with_least_step(EngineOptions plan) const {
  if (options_->fit) {
    plan.step_rows = std::min(plan.step_rows, std::max(kLeastStepRows, plan.parallel));
  }
  const std::size_t held =
      left_of(file_bytes_, streamed_bytes(plan)) + plan.pinned_expert_bytes.value_or(0);
  plan.cache_bytes = std::max(cache_room(plan), left_of(budget_, held));
  return plan;
}

// Halves the step until the context fits. If it never does, `plan` stays as it was.
bool MemoryBudget::fit_step(EngineOptions& plan) const {
  const std::size_t least = with_least_step(plan).step_rows;
  for (EngineOptions trial = plan;; trial.step_rows = std::max(least, trial.step_rows / 2)) {
    trial.cache_bytes = cache_room(trial);
    if (trial.bytes_needed(program_->state) <= trial.cache_bytes) {
      plan = trial;
      return true;
    }
    if (trial.step_rows == least) {
      return false;
    }
  }
}

void MemoryBudget::overspend(EngineOptions& plan) const {
  plan.cache_bytes = plan.bytes_needed(program_->state);
  spdlog::warn(
      "--memory-budget holds the weights and {} tokens of {} but not the rest of the process, "
      "which may reach {} MiB in all; raise it to that",
      plan.context, name_types(plan.cache), mib_needed(plan));
}

void MemoryBudget::cap_context(EngineOptions& plan) const {
  EngineOptions least = with_least_step(plan);
  const std::size_t most_room = cache_room(least);
  while (cache_room(plan) < most_room - most_room / kWorthwhileShare) {
    plan.step_rows = std::max(least.step_rows, plan.step_rows / 2);
  }
  plan.cache_bytes = cache_room(plan);
  plan.context = context_that_fits(program_->state, plan);
  if (plan.context < kLeastContext) {
    least.context = std::min(least.context, kLeastContext);
    least.context = context_that_fits(program_->state, least);
    if (least.context == 0) {
      least.context = 1;
      fail(ErrorCode::kOutOfMemory,
           "this model needs at least {} MiB; raise --memory-budget or use a smaller model",
           mib_needed(least));
    }
    plan = least;
    if (!fit_step(plan)) {
      overspend(plan);
    }
  }
  spdlog::info("the context is {} of the model's {} tokens, to fit in memory", plan.context,
               program_->trained_context);
}

// Takes the first of `choices` that holds the context, or else the smallest.
void MemoryBudget::choose_cache(const std::vector<CacheSettings>& choices,
                                EngineOptions& plan) const {
  const StateShape& shape = program_->state;
  const std::size_t mib_as_asked = mib_needed(plan);
  EngineOptions trial = with_least_step(plan);
  EngineOptions smallest = trial;
  std::size_t longest = 0;
  for (CacheSettings choice : choices) {
    choice.draft_types = options_->cache.draft_types;
    plan.cache = choice;
    if (fit_step(plan)) {
      spdlog::warn(
          "-c {} needs --memory-budget {} {}, so the cache is {} with a tail of {}, the most "
          "accurate that fits",
          plan.context, mib_as_asked, options_->cache_given ? "with a GPU's tail" : "in f16",
          name_types(choice), plan.layout(shape).groups().front().effective_tail);
      return;
    }
    trial.cache = choice;
    longest = std::max(longest, context_that_fits(shape, trial));
    if (trial.bytes_needed(shape) < smallest.bytes_needed(shape)) {
      smallest = trial;
    }
  }
  plan = smallest;
  if (plan.bytes_needed(shape) > plan.cache_bytes) {
    fail(ErrorCode::kOutOfMemory,
         "a context of {} tokens does not fit in memory with {}, {}; raise --memory-budget to {}{}",
         plan.context, choices.size() > 1 ? "even the smallest cache" : "this cache",
         name_types(plan.cache), mib_needed(plan),
         longest > 0 ? fmt::format(", or use at most {} tokens", longest) : "");
  }
  overspend(plan);
}

// With all given up that fit() may give up.
EngineOptions MemoryBudget::least_plan(const EngineOptions& plan) const {
  EngineOptions least = with_least_step(plan);
  if (options_->fit && options_->context == 0) {
    least.context = std::min(least.context, kLeastContext);
  } else if (options_->fit && !options_->cache_given) {
    EngineOptions trial = least;
    for (const CacheSettings& choice : fit_ladder(program_->state)) {
      trial.cache = choice;
      trial.cache.draft_types = options_->cache.draft_types;
      if (trial.bytes_needed(program_->state) < least.bytes_needed(program_->state)) {
        least = trial;
      }
    }
  }
  return least;
}

std::size_t MemoryBudget::least_total_bytes(const EngineOptions& plan) const {
  const EngineOptions least = least_plan(plan);
  return bytes_beside_cache(least) + least.bytes_needed(program_->state);
}

void MemoryBudget::place_experts(EngineOptions& plan) const {
  plan.streams_experts = false;
  plan.pinned_expert_bytes.reset();
  if (experts_.experts == 0) {
    return;
  }
  if (options_->expert_cache) {
    plan.streams_experts = true;
    plan.pinned_expert_bytes = std::min(*options_->expert_cache, experts_.bytes);
    return;
  }
  const std::size_t resident = least_total_bytes(plan);
  if (resident <= budget_) {
    return;
  }
  const bool may_overspend =
      file_bytes_ + least_plan(plan).bytes_needed(program_->state) <= budget_;
  plan.streams_experts = true;
  const std::size_t streamed = least_total_bytes(plan);
  // Where streaming overspends too, it would only be slower.
  plan.streams_experts = streamed <= budget_ || (streamed < resident && !may_overspend);
}

void MemoryBudget::check_pinned_experts(const EngineOptions& plan) const {
  const std::size_t needed = least_total_bytes(plan);
  const std::size_t others = needed - *plan.pinned_expert_bytes;
  if (needed > budget_ && others <= budget_) {
    fail(ErrorCode::kOutOfMemory,
         "--expert-cache leaves no memory for requests; lower it to {} MiB, or raise "
         "--memory-budget to {}",
         (budget_ - others) / kMiB, divide_up(needed, kMiB));
  }
}

void MemoryBudget::fit(EngineOptions& plan) const {
  place_experts(plan);
  if (plan.pinned_expert_bytes) {
    check_pinned_experts(plan);
  }
  const std::size_t rows_asked = plan.step_rows;
  if (!fit_step(plan)) {
    if (options_->fit && options_->context == 0) {
      cap_context(plan);
    } else if (options_->fit && !options_->cache_given) {
      choose_cache(fit_ladder(program_->state), plan);
    } else {
      choose_cache({options_->cache}, plan);
    }
  }
  if (plan.step_rows < rows_asked) {
    spdlog::info("a step is {} of {} rows, to fit in memory", plan.step_rows, rows_asked);
  }
}

}  // namespace cairn
