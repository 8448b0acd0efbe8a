#include "gpu/device_checks.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

// Activations in 8 bits and sums in F16 each cost under 0.01, and a wrong kernel about 1.
constexpr double kMostError = 0.05;

// Empty if there is none. It adds to the probes that have `passed`, and does not repeat those.
std::string find_fault(const Device& device, const Program& program, std::set<gpu::Probe>& passed) {
  try {
    ggml_backend_dev_buffer_type(device.handle);
    for (const gpu::Probe& probe : gpu::probes_for(program)) {
      const std::optional<double> error =
          passed.contains(probe) ? std::nullopt : gpu::relative_error(probe, device.handle);
      if (!error) {
        continue;
      }
      spdlog::debug("{}: {} is off by {:.2g}", device.name, probe.name(), *error);
      if (std::isnan(*error) || *error > kMostError) {
        return fmt::format(
            "gives wrong results ({} is off by {:.0f}%); update its driver, or for Vulkan try "
            "GGML_VK_DISABLE_COOPMAT=1 GGML_VK_DISABLE_COOPMAT2=1",
            probe.name(), 100 * *error);
      }
      passed.insert(probe);
    }
  } catch (const std::exception& error) {
    return fmt::format("does not start ({})", error.what());
  }
  return {};
}

}  // namespace

std::vector<Device> DeviceChecks::keep_sound(const std::vector<Device>& devices,
                                             const DeviceOptions& options, const Program& program) {
  std::vector<Device> sound;
  for (const Device& device : devices) {
    Findings& findings = findings_[device.handle];
    if (findings.fault.empty()) {
      findings.fault = find_fault(device, program, findings.passed);
    }
    if (findings.fault.empty()) {
      sound.push_back(device);
    } else if (options.names || options.layers) {
      fail(ErrorCode::kUnsupported, "{} ({}) {}; choose another --device, or none", device.name,
           device.description, findings.fault);
    } else if (!std::exchange(findings.has_warned, true)) {
      spdlog::warn("{} ({}) is left out, since it {}", device.name, device.description,
                   findings.fault);
    }
  }
  return sound;
}

}  // namespace cairn
