#include "cli/model_plan.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "cli/cache_flags.h"
#include "cli/device_list.h"
#include "cli/memory_budget.h"
#include "gpu/device_fit.h"

namespace cairn {
namespace {

// A device's step must end within the tail of the page in which it starts, so KVarN's least tail
// would cut prompts into steps of one page.
constexpr std::size_t kKvarnTailOnDevices = 1024;

// A tail as long as a window would leave nothing of that window compressed.
constexpr std::size_t kTailsInWindow = 4;
// The host's fit and the devices' settle within two rounds or so, but nothing proves that they do.
constexpr std::size_t kMostRefits = 4;

bool is_kvarn(const LayerTypes& types) {
  return describe(types.keys).family == CacheFamily::kKvarn;
}

// Lengthens the KVarN tails that the flags leave open.
EngineOptions with_device_tails(const ModelOptions& options, const Program& program,
                                EngineOptions engine) {
  if (!options.fit || options.devices.cache_on_cpu || engine.cache.tail_tokens > 0) {
    return engine;
  }
  const CacheLayout layout = engine.layout(program.state);
  for (const PageGroup& group : layout.own_groups()) {
    const bool has_kvarn = std::ranges::any_of(
        group.layers, [&](std::size_t layer) { return is_kvarn(layout.settings().layers[layer]); });
    const std::size_t tail = has_kvarn ? kKvarnTailOnDevices : 0;
    if (group.window == 0) {
      engine.cache.tail_tokens = tail;
    } else if (!engine.cache.window_tail_tokens) {
      engine.cache.window_tail_tokens = std::min(tail, group.window / kTailsInWindow);
    }
  }
  return engine;
}

GpuLimits limits_for(const DeviceOptions& options, const EngineOptions& engine) {
  const std::size_t drafts = engine.drafting.most_rows();
  const std::size_t outputs = std::max(options.outputs, engine.parallel + drafts);
  return {.step_rows = engine.step_rows,
          .outputs = std::min(outputs, engine.step_rows),
          .drafts = drafts,
          .context = engine.context,
          .cache_tokens = engine.context,
          .sequences = engine.parallel};
}

// Places `engine`. If nothing of it fits on the devices, the CPU gets what was `asked`.
ModelPlan fit_to_devices(const ModelOptions& options, const ModelFile& file, const Program& program,
                         const std::vector<Device>& devices, const EngineOptions& asked,
                         EngineOptions engine) {
  const auto at = [&](std::size_t context) {
    EngineOptions shorter = engine;
    shorter.context = context;
    return shorter;
  };
  // A cache that suits no back end must not pass for one that the devices refuse.
  engine.layout(program.state);
  const MemoryBudget budget(options, file, program);
  const Offload offload = fit_devices(
      program, devices, options.devices,
      {.limits = limits_for(options.devices, engine),
       .may_shorten_context = options.fit && options.context == 0,
       .measure =
           [&](const Placement& placement, const GpuLimits& limits) {
             return gpu_memory(program, at(limits.context).layout(program.state), placement, limits,
                               options.cpu);
           },
       .host_room = [&](std::size_t context) { return budget.room_for_backend(at(context)); }});
  if (!offload.placement.cache_on_cpu) {
    engine.running_tokens = offload.limits.cache_tokens;
    engine.running_streams = offload.limits.sequences;
  }
  return {offload.on_cpu() ? asked : at(offload.limits.context), offload};
}

ModelPlan first_fit(const ModelOptions& options, const ModelFile& file, const Program& program,
                    const std::vector<Device>& devices, const EngineOptions& asked) {
  if (devices.empty()) {
    return {asked, {}};
  }
  return fit_to_devices(options, file, program, devices, asked,
                        with_device_tails(options, program, asked));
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

ModelPlan plan_devices(const ModelOptions& options, const ModelFile& file, const Program& program,
                       const EngineOptions& asked) {
  return first_fit(options, file, program, find_devices(options.devices, program), asked);
}

ModelPlan plan_model(const ModelOptions& options, const ModelFile& file, const Program& program,
                     const DraftOptions& drafting) {
  check_cache_flags(options, program);
  const std::vector<Device> devices = find_devices(options.devices, program);
  const EngineOptions asked = plan_as_asked(options, program, drafting);
  ModelPlan plan = first_fit(options, file, program, devices, asked);
  if (plan.engine.context < asked.context) {
    spdlog::info("the context is {} of the model's {} tokens, to fit on {}; -c sets it",
                 plan.engine.context, asked.context, plan.offload.device_names());
  }
  // The host holds every page too. Where it shrinks the plan, the devices are fitted again.
  for (std::size_t refits = 0;; ++refits) {
    const EngineOptions placed = plan.engine;
    MemoryBudget(options, file, program, plan.offload).fit(plan.engine);
    if (plan.offload.on_cpu() || refits == kMostRefits ||
        (plan.engine.context == placed.context && plan.engine.step_rows == placed.step_rows &&
         plan.engine.cache == placed.cache)) {
      break;
    }
    plan = fit_to_devices(options, file, program, devices, asked, plan.engine);
  }
  if (plan.engine.context > program.trained_context && !options.rope.factor) {
    spdlog::warn("the model was trained on {} tokens of context; answers degrade beyond that",
                 program.trained_context);
  }
  return plan;
}

}  // namespace cairn
