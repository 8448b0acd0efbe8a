#include "cli/device_list.h"

#include <spdlog/spdlog.h>

#include <mutex>

#include "cli/table.h"
#include "gpu/device_checks.h"
#include "gpu/software_driver.h"

namespace cairn {
namespace {

// ggml starts every back end that it was built with, and their drivers, when it is first asked.
void start_backends_quietly() {
  ggml_log_callback earlier = nullptr;
  void* earlier_data = nullptr;
  ggml_log_get(&earlier, &earlier_data);
  ggml_log_set([](ggml_log_level /*level*/, const char* text,
                  void* /*data*/) { spdlog::debug("{:?}", text); },
               nullptr);
  ggml_backend_dev_count();
  ggml_log_set(earlier, earlier_data);
}

std::vector<Device> visible_devices() {
  static std::once_flag started;
  std::call_once(started, start_backends_quietly);
  std::vector<Device> devices;
  for (std::size_t index = 0; index < ggml_backend_dev_count(); ++index) {
    if (const std::optional<Device> device = describe_device(ggml_backend_dev_get(index))) {
      devices.push_back(*device);
    }
  }
  return devices;
}

}  // namespace

std::vector<Device> find_devices(const DeviceOptions& options, const Program& program) {
  if (!may_use_devices(options)) {
    return {};
  }
  // ggml opens a device on first use, and lets other threads at it before it is ready.
  static std::mutex opening;
  static DeviceChecks checks;
  const std::lock_guard lock(opening);
  const std::vector<Device> devices = choose_devices(visible_devices(), options);
  avoid_software_driver_faults(devices);
  return checks.keep_sound(devices, options, program);
}

std::string list_devices() {
  std::string lines;
  for (const Device& device : visible_devices()) {
    lines += fmt::format("  {}: {} ({} MiB, {} MiB free), {}\n", device.name, device.description,
                         device.total_bytes / kMiB, device.free_bytes / kMiB, name_of(device.kind));
  }
  return "Available devices:\n" + (lines.empty() ? "  (none)\n" : lines);
}

std::vector<std::string> describe_offload(const Offload& offload) {
  if (offload.on_cpu()) {
    return {"everything on the CPU"};
  }
  const Placement& placement = offload.placement;
  std::string whole = fmt::format("{} of {} layers on {}", offload.layers(),
                                  placement.layers.size() + 1, offload.device_names());
  if (placement.cpu_expert_layers > 0) {
    whole += fmt::format(", the experts of the first {} on the CPU", placement.cpu_expert_layers);
  }
  whole += placement.cache_on_cpu ? ", the cache on the CPU" : "";
  whole += placement.draft_on_cpu ? ", any drafter on the CPU" : "";
  std::vector<std::string> lines = {whole};
  for (std::size_t index = 0; index < offload.devices.size(); ++index) {
    const Device& device = offload.devices[index];
    const DeviceBytes& bytes = offload.memory.devices[index];
    lines.push_back(fmt::format("{} is {}: {} layers; weights {}, cache {}, scratch {}, of {} free",
                                device.name, device.description, offload.layers_on(index),
                                format_mib(bytes.weights), format_mib(bytes.cache),
                                format_mib(bytes.scratch), format_mib(device.free_bytes)));
  }
  return lines;
}

}  // namespace cairn
