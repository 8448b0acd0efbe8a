#include "cli/decide/engine_plan.h"

#include <algorithm>

#include "base/error.h"
#include "cli/memory_budget.h"

namespace cairn {
namespace {

constexpr std::size_t kMostAutomaticBranches = 32;
constexpr std::size_t kMostSuffixRows = 65536;
constexpr std::size_t kMostBatchesInFlight = 8;

// A branch takes memory beside the cache, and more in it, where the scheduler does the counting. So
// the former may have only a part of what one sequence leaves.
void add_branches(EngineOptions& plan, const MemoryBudget& budget, const StateShape& shape) {
  const std::size_t spare = plan.cache_bytes - plan.bytes_needed(shape);
  EngineOptions trial = plan;
  for (trial.parallel = kMostAutomaticBranches; trial.parallel > 1; --trial.parallel) {
    const std::size_t added = budget.total_bytes(trial) - budget.total_bytes(plan);
    if (added <= spare / 4) {
      plan.parallel = trial.parallel;
      plan.cache_bytes -= added;
      return;
    }
  }
}

ModelPlan plan_fixed_branches(ModelOptions model, std::size_t branches, const TokenCounts& counts,
                              const ModelFile& file, const Program& program) {
  const std::size_t rows = std::min(branches * counts.longest_suffix, kMostSuffixRows);
  model.parallel = branches;
  model.batch = model.micro_batch = std::max(std::min(model.batch, model.micro_batch), rows);
  try {
    return plan_model(model, file, program);
  } catch (const Error& error) {
    fail(error.code(), "with --parallel {}, {}; --parallel auto would fit", branches, error.what());
  }
}

}  // namespace

ModelPlan plan_decide_engine(const DecideOptions& options, ModelOptions model,
                             const TokenCounts& counts, const ModelFile& file,
                             const Program& program) {
  const bool is_shared = options.mode == DecideMode::kShared;
  model.context = counts.longest_prompt + 1;
  model.parallel = 1;
  ModelPlan whole = plan_model(model, file, program);
  EngineOptions& plan = whole.engine;
  // Room for branches may not come from a smaller cache type, which would change the answers.
  model.cache = plan.cache;
  model.cache_given = true;
  if (is_shared && !options.branches) {
    add_branches(plan, MemoryBudget(model, file, program, whole.offload), program.state);
    if (!whole.offload.on_cpu()) {
      model.parallel = plan.parallel;  // The devices need room for them too.
      whole = plan_model(model, file, program);
    }
  } else if (is_shared && *options.branches > 1) {
    whole = plan_fixed_branches(model, *options.branches, counts, file, program);
  }
  // No state is visited again, so none may outstay the newer ones as a boundary. While a state's
  // branches wait, the batches before and after it may each save one.
  const std::size_t states = options.mode == DecideMode::kDirect ? 0 : 2 * batches_in_flight(plan);
  plan.prefix.boundaries = 0;
  plan.prefix.pays_rent = false;
  plan.prefix.bytes = states * plan.layout(program.state).sequence_bytes(plan.context);
  return whole;
}

std::size_t batches_in_flight(const EngineOptions& plan) {
  return std::min(2 + plan.step_rows / plan.context, kMostBatchesInFlight);
}

}  // namespace cairn
