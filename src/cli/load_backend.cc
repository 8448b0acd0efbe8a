#include "cli/load_backend.h"

#include <spdlog/spdlog.h>

#include <mutex>
#include <utility>

#include "cli/device_list.h"
#include "cli/memory_budget.h"
#include "cli/process_memory.h"
#include "cli/table.h"

namespace cairn {
namespace {

// A router loads models on several threads, and each must see what the others left free.
std::unique_lock<std::mutex> take_turn(const DeviceOptions& options) {
  static std::mutex devices;
  return may_use_devices(options) ? std::unique_lock(devices) : std::unique_lock<std::mutex>();
}

void log_placement(const DeviceOptions& options, const Offload& offload) {
  if (!offload.warning.empty()) {
    spdlog::warn("{}", offload.warning);
  }
  if (offload.on_cpu()) {
    if (options.layers && may_use_devices(options)) {
      spdlog::warn("-ngl: no GPU was found, so every layer runs on the CPU");
    }
    return;
  }
  for (const std::string& line : describe_offload(offload)) {
    spdlog::info("placement: {}", line);
  }
  for (std::size_t index = 0; index < offload.devices.size(); ++index) {
    if (offload.memory.devices[index].total() > offload.devices[index].free_bytes) {
      spdlog::warn("that is more than {} has free, so it may be slow; -ngl auto would fit",
                   offload.devices[index].name);
    }
  }
}

void log_experts(const ModelOptions& options, const ModelFile& file, const Program& program,
                 const LoadedBackend& loaded) {
  const std::string words = MemoryBudget(options, file, program, loaded.plan.offload)
                                .describe_experts(loaded.plan.engine);
  if (!words.empty()) {
    spdlog::info("experts: {}", words);
  } else if (options.expert_cache) {
    spdlog::warn("--expert-cache does nothing, since this model has no experts on the CPU");
  }
}

// An engine shares the cache's memory out anew. Without one, a single sequence needs its part.
CpuOptions with_expert_cache(CpuOptions cpu, const EngineOptions& plan, const Program& program) {
  if (plan.streams_experts) {
    const std::size_t needed = std::min(plan.bytes_needed(program.state), plan.cache_bytes);
    cpu.expert_bytes = plan.pinned_expert_bytes.value_or(plan.cache_bytes - needed);
  }
  return cpu;
}

LoadedBackend load_what_fits(ModelOptions& options, const ModelFile& file, const Program& program,
                             const Planner& planner, const MakeBackend& make) {
  const std::unique_lock turn = take_turn(options.devices);
  while (true) {
    ModelPlan plan = planner ? planner(options) : plan_model(options, file, program);
    // Loading peaks while the weights are repacked, so what came before is given back first.
    shed_idle_memory(file);
    try {
      std::unique_ptr<Backend> backend = make(plan, program, options.cpu);
      return {std::move(plan), std::move(backend)};
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || plan.offload.on_cpu()) {
        throw;
      }
      const std::size_t bytes = plan.offload.device_bytes().total();
      if (options.devices.layers) {
        fail(ErrorCode::kOutOfMemory,
             "{} layers and a context of {} tokens need {} on {}; use -ngl auto, fewer layers or a "
             "lower -c ({})",
             plan.offload.layers(), plan.engine.context, format_mib(bytes),
             plan.offload.device_names(), error.what());
      }
      spdlog::warn("{} did not fit on {} after all, so a smaller fit follows ({})",
                   format_mib(bytes), plan.offload.device_names(), error.what());
      options.devices.most_bytes = bytes / 4 * 3;
    }
  }
}

}  // namespace

std::unique_ptr<Backend> make_backend(const ModelPlan& plan, const Program& program,
                                      const CpuOptions& cpu) {
  const CpuOptions planned = with_expert_cache(cpu, plan.engine, program);
  if (plan.offload.on_cpu()) {
    return make_cpu_backend(program, planned);
  }
  return make_gpu_backend(program, plan.engine.layout(program.state), plan.offload.placement,
                          plan.offload.limits, planned);
}

LoadedBackend load_backend(ModelOptions options, const ModelFile& file, const Program& program,
                           const Planner& planner, const MakeBackend& make) {
  LoadedBackend loaded = load_what_fits(options, file, program, planner, make);
  log_placement(options.devices, loaded.plan.offload);
  log_experts(options, file, program, loaded);
  if (!loaded.plan.offload.on_cpu()) {
    shed_idle_memory(file);
  }
  if (options.lock_memory) {
    lock_mapped_memory();
  }
  return loaded;
}

}  // namespace cairn
