#include "gpu/devices.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "base/ascii.h"
#include "base/error.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

// ggml reports these as discrete GPUs.
bool is_software(const std::string& description) {
  constexpr std::array kRasterisers = {"llvmpipe", "lavapipe", "swiftshader", "basic render"};
  const std::string text = lower_case(description);
  return std::ranges::any_of(
      kRasterisers, [&](const char* name) { return text.find(name) != std::string::npos; });
}

std::vector<Device> named_devices(const std::vector<Device>& visible,
                                  const std::vector<std::string>& names) {
  std::vector<Device> chosen;
  for (const std::string& name : names) {
    const auto has_name = [&](const Device& device) {
      return lower_case(device.name) == lower_case(name);
    };
    const auto found = std::ranges::find_if(visible, has_name);
    if (found == visible.end()) {
      fail(ErrorCode::kNotFound, "there is no device {:?}; --list-devices shows those there are",
           name);
    }
    if (std::ranges::none_of(chosen, has_name)) {
      chosen.push_back(*found);
    }
  }
  return chosen;
}

std::vector<Device> devices_of_kind(const std::vector<Device>& visible, DeviceKind kind) {
  std::vector<Device> chosen;
  for (const Device& device : visible) {
    const bool seen =
        !device.bus_id.empty() && std::ranges::count(chosen, device.bus_id, &Device::bus_id) > 0;
    if (device.kind == kind && !seen) {
      chosen.push_back(device);
    }
  }
  return chosen;
}

std::vector<Device> best_devices(const std::vector<Device>& visible, bool takes_software) {
  std::vector<Device> chosen = devices_of_kind(visible, DeviceKind::kDiscrete);
  if (chosen.empty()) {
    chosen = devices_of_kind(visible, DeviceKind::kIntegrated);
  }
  if (chosen.empty() && takes_software) {
    chosen = devices_of_kind(visible, DeviceKind::kSoftware);
  }
  return chosen;
}

}  // namespace

std::string_view name_of(DeviceKind kind) {
  if (kind == DeviceKind::kDiscrete) {
    return "discrete";
  }
  return kind == DeviceKind::kIntegrated ? "integrated" : "software";
}

std::optional<Device> describe_device(ggml_backend_dev_t handle) {
  const auto type = ggml_backend_dev_type(handle);
  if (type != GGML_BACKEND_DEVICE_TYPE_GPU && type != GGML_BACKEND_DEVICE_TYPE_IGPU) {
    return std::nullopt;
  }
  ggml_backend_dev_props properties{};
  ggml_backend_dev_get_props(handle, &properties);
  Device device{
      .handle = handle,
      .name = properties.name,
      .description = properties.description,
      .bus_id = properties.device_id != nullptr ? properties.device_id : "",
      .total_bytes = properties.memory_total,
      // It wraps around when a device is used beyond its budget.
      .free_bytes = properties.memory_free <= properties.memory_total ? properties.memory_free : 0};
  if (is_software(device.description)) {
    device.kind = DeviceKind::kSoftware;
  } else if (type == GGML_BACKEND_DEVICE_TYPE_IGPU) {
    device.kind = DeviceKind::kIntegrated;
  }
  return device;
}

bool has_gpu_node(const fs::path& root) {
  std::error_code error;
  // NVIDIA's own driver, WSL, Mali and Adreno. The others have a render node.
  for (const char* node : {"dev/nvidiactl", "dev/dxg", "dev/mali0", "dev/kgsl-3d0"}) {
    if (fs::exists(root / node, error)) {
      return true;
    }
  }
  // Without a display server, NVIDIA's nodes appear only once its driver is first used.
  if (fs::exists(root / "proc/driver/nvidia/version", error)) {
    return true;
  }
  const fs::directory_iterator nodes(root / "dev/dri", error);
  return std::any_of(fs::begin(nodes), fs::end(nodes), [](const fs::directory_entry& node) {
    return node.path().filename().string().starts_with("renderD");
  });
}

bool may_use_devices(const DeviceOptions& options, const fs::path& root) {
  if (options.layers == 0 || (options.one_device && options.main_device < 0)) {
    return false;
  }
  return options.names ? !options.names->empty() : options.layers || has_gpu_node(root);
}

std::vector<Device> choose_devices(const std::vector<Device>& visible,
                                   const DeviceOptions& options) {
  std::vector<Device> chosen = options.names ? named_devices(visible, *options.names)
                                             : best_devices(visible, options.layers.has_value());
  if (!options.one_device || chosen.empty()) {
    return chosen;
  }
  if (options.main_device < 0) {
    return {};
  }
  if (options.main_device >= std::ssize(chosen)) {
    fail(ErrorCode::kNotFound, "--main-gpu {} is not a device; choose from 0 to {}",
         options.main_device, chosen.size() - 1);
  }
  return {chosen[static_cast<std::size_t>(options.main_device)]};
}

}  // namespace cairn
