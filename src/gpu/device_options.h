#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"

namespace cairn {

inline constexpr std::size_t kAllLayers = std::numeric_limits<std::size_t>::max();

// What llama.cpp's placement flags ask for.
struct DeviceOptions {
  // How many of the last layers go to devices, where the logits count as one. Unset: what fits.
  std::optional<std::size_t> layers;
  std::optional<std::vector<std::string>> names;  // Unset: see choose_devices.
  bool one_device = false;
  int main_device = 0;        // Which one. Negative: none.
  std::vector<double> split;  // Each device's share of the layers. Empty: by free memory.
  std::size_t cpu_expert_layers = 0;
  bool cache_on_cpu = false;
  bool draft_on_cpu = false;
  std::vector<std::size_t> margins = {1024 * kMiB};  // Left free. The last serves further devices.
  // That a fit may shorten the context to. Unset: see fit_devices.
  std::optional<std::size_t> least_context;

  // No flag sets these.
  std::size_t outputs = 32;  // The rows of a step whose logits a device has room for, at least.
  std::size_t most_bytes = std::numeric_limits<std::size_t>::max();  // On all devices together.
};

}  // namespace cairn
