#include "cli/loaded_model.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/machine.h"
#include "cli/cache_summary.h"
#include "engine/cache_fit.h"

namespace cairn {
namespace {

std::size_t cache_budget(const ModelOptions& options, std::size_t weight_bytes) {
  const std::size_t memory = usable_memory_bytes();
  const std::size_t budget = options.memory_budget.value_or(memory / 5 * 4);
  const std::size_t left = budget - std::min(budget, weight_bytes);
  // A model that outgrows the default budget may still run, so it is left to try.
  return options.memory_budget ? left : std::max(left, memory / 10);
}

std::size_t mib_needed(const ModelFile& file, const Program& program, const EngineOptions& plan) {
  return divide_up(file.size_bytes() + plan.bytes_needed(program.state), kMiB);
}

void cap_context(const ModelFile& file, const Program& program, EngineOptions& plan) {
  plan.context = context_that_fits(program.state, plan);
  if (plan.context == 0) {
    plan.context = 1;
    fail(ErrorCode::kOutOfMemory,
         "this model needs at least {} MiB; raise --memory-budget or use a smaller model",
         mib_needed(file, program, plan));
  }
  spdlog::info("the context is {} of the model's {} tokens, to fit in memory", plan.context,
               program.trained_context);
}

// Takes the first of `choices` that holds the context.
void choose_cache(const ModelFile& file, const Program& program,
                  const std::vector<CacheSettings>& choices, EngineOptions& plan) {
  std::vector<std::size_t> mibs;
  std::size_t longest = 0;
  for (const CacheSettings& choice : choices) {
    plan.cache = choice;
    if (plan.bytes_needed(program.state) <= plan.cache_bytes) {
      spdlog::warn(
          "-c {} needs --memory-budget {} in f16, so the cache is {} with a tail of {}, the most "
          "accurate that fits",
          plan.context, mibs.at(0), name_types(choice), choice.tail_tokens);
      return;
    }
    mibs.push_back(mib_needed(file, program, plan));
    longest = std::max(longest, context_that_fits(program.state, plan));
  }
  const auto least = std::ranges::min_element(mibs);
  fail(ErrorCode::kOutOfMemory,
       "a context of {} tokens does not fit in memory with {}, {}; raise --memory-budget to {}{}",
       plan.context, choices.size() > 1 ? "even the smallest cache" : "this cache",
       name_types(choices[static_cast<std::size_t>(least - mibs.begin())]), *least,
       longest > 0 ? fmt::format(", or use at most {} tokens", longest) : "");
}

}  // namespace

EngineOptions plan_engine(const ModelOptions& options, const ModelFile& file,
                          const Program& program) {
  if (!options.tail_group_id.empty() && options.tail_group_id != group_id(program)) {
    fail(ErrorCode::kInvalidArgument,
         "--kv-tail-tokens: there is no group '{}'; this model has one group, full or {}",
         options.tail_group_id, group_id(program));
  }
  EngineOptions plan{.context = options.context > 0 ? options.context : program.trained_context,
                     .parallel = options.parallel,
                     .step_rows = std::min(options.batch, options.micro_batch),
                     .cache_bytes = cache_budget(options, file.size_bytes()),
                     .cache = options.cache};
  if (plan.bytes_needed(program.state) > plan.cache_bytes) {
    if (options.fit && options.context == 0) {
      cap_context(file, program, plan);
    } else if (options.fit && !options.cache_given) {
      choose_cache(file, program, fit_ladder(program.state), plan);
    } else {
      choose_cache(file, program, {options.cache}, plan);
    }
  }
  if (plan.context > program.trained_context && !options.rope.factor) {
    spdlog::warn("the model was trained on {} tokens of context; answers degrade beyond that",
                 program.trained_context);
  }
  return plan;
}

LoadedModel::LoadedModel(const ModelOptions& options)
    : file(resolve_model(options.source)),
      program(load_program(file, options.rope)),
      tokenizer(file.metadata()),
      engine_options(plan_engine(options, file, program)),
      backend(make_cpu_backend(program, options.cpu)),
      engine(*backend, tokenizer, engine_options) {}

}  // namespace cairn
