#include "cli/loaded_model.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "cli/cache_summary.h"
#include "cli/memory_budget.h"
#include "cli/process_memory.h"

namespace cairn {
namespace {

// Loading peaks while the weights are repacked, so what came before is given back first.
std::unique_ptr<Backend> load_backend(const ModelFile& file, const Program& program,
                                      const ModelOptions& options) {
  shed_idle_memory(file);
  std::unique_ptr<Backend> backend = make_cpu_backend(program, options.cpu);
  if (options.lock_memory) {
    lock_mapped_memory();
  }
  return backend;
}

}  // namespace

EngineOptions plan_as_asked(const ModelOptions& options, const Program& program,
                            const DraftOptions& drafting) {
  return {.context = options.context > 0 ? options.context : program.trained_context,
          .parallel = options.parallel,
          .step_rows = std::min(options.batch, options.micro_batch),
          .cache = options.cache,
          .prefix = options.prefix,
          .drafting = drafting};
}

EngineOptions plan_engine(const ModelOptions& options, const ModelFile& file,
                          const Program& program, const DraftOptions& drafting) {
  if (!options.tail_group_id.empty() &&
      options.tail_group_id != group_id(program, CacheLayout(program.state).groups()[0])) {
    fail(ErrorCode::kInvalidArgument,
         "--kv-tail-tokens: there is no group '{}'; this model has one group, full or {}",
         options.tail_group_id, group_id(program, CacheLayout(program.state).groups()[0]));
  }
  EngineOptions plan = plan_as_asked(options, program, drafting);
  MemoryBudget(options, file, program).fit(plan);
  if (plan.context > program.trained_context && !options.rope.factor) {
    spdlog::warn("the model was trained on {} tokens of context; answers degrade beyond that",
                 program.trained_context);
  }
  return plan;
}

LoadedModel::LoadedModel(const ModelOptions& options, const DraftSettings& drafts,
                         const MakeStore& make_store)
    : file(resolve_model(options.source)),
      speculation(options, drafts, file),
      program(speculation.program()),
      tokenizer(file.metadata()),
      engine_options(plan_engine(options, file, program, speculation.drafting())),
      backend(load_backend(file, program, options)),
      engine(*backend, tokenizer, engine_options,
             make_store ? make_store(file, *backend, cache_layout()) : nullptr) {}

}  // namespace cairn
