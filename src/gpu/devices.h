#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/device_options.h"

namespace cairn {

enum class DeviceKind { kDiscrete, kIntegrated, kSoftware };

std::string_view name_of(DeviceKind kind);

// A GPU as it was when it was described.
struct Device {
  ggml_backend_dev_t handle = nullptr;
  std::string name;         // Such as "Vulkan0".
  std::string description;  // The driver's name for it.
  std::string bus_id;       // The same in every back end that sees this card. May be empty.
  DeviceKind kind = DeviceKind::kDiscrete;
  std::size_t total_bytes = 0;
  std::size_t free_bytes = 0;

  bool shares_host_memory() const { return kind != DeviceKind::kDiscrete; }
};

// Nothing for a ggml device that is not a GPU.
std::optional<Device> describe_device(ggml_backend_dev_t handle);

// Whether the kernel offers a GPU. Asking the drivers instead loads them all, for good.
bool has_gpu_node(const std::filesystem::path& root = "/");

// Whether `options` could choose any device, so that the drivers are worth loading.
bool may_use_devices(const DeviceOptions& options, const std::filesystem::path& root = "/");

// The devices that `options` name, or else every discrete card once, or else the integrated ones,
// or else, for a set number of layers, the software ones. Throws kNotFound for a name or index.
std::vector<Device> choose_devices(const std::vector<Device>& visible,
                                   const DeviceOptions& options);

}  // namespace cairn
