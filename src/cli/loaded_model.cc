#include "cli/loaded_model.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/machine.h"

namespace cairn {
namespace {

std::size_t cache_budget(const ModelOptions& options, std::size_t weight_bytes) {
  const std::size_t memory = usable_memory_bytes();
  const std::size_t budget = options.memory_budget.value_or(memory / 5 * 4);
  const std::size_t left = budget - std::min(budget, weight_bytes);
  // A model that outgrows the default budget may still run, so it is left to try.
  return options.memory_budget ? left : std::max(left, memory / 10);
}

}  // namespace

EngineOptions plan_engine(const ModelOptions& options, const ModelFile& file,
                          const Program& program) {
  const CacheLayout layout(program.state);
  const std::size_t wanted = options.context > 0 ? options.context : program.trained_context;
  EngineOptions plan;
  plan.parallel = options.parallel;
  plan.step_rows = std::min(options.batch, options.micro_batch);
  plan.cache_bytes = cache_budget(options, file.size_bytes());
  plan.context = context_that_fits(layout, plan.cache_bytes, wanted, plan.step_rows);

  const auto mib_for = [&](std::size_t tokens) {
    return divide_up(file.size_bytes() + layout.sequence_bytes(tokens), kMiB);
  };
  if (plan.context == 0) {
    fail(ErrorCode::kOutOfMemory,
         "this model needs at least {} MiB; raise --memory-budget or use a smaller model",
         mib_for(1));
  }
  if (plan.context < options.context) {
    spdlog::warn("the context is {} tokens, since -c {} needs --memory-budget {}", plan.context,
                 wanted, mib_for(wanted));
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
