// Qualifies a Vulkan device: it checks the device against the CPU, and then times it.

#include <ggml-vulkan.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/machine.h"
#include "gpu/software_driver.h"
#include "gpu_check/agreement.h"
#include "gpu_check/speed_report.h"

namespace cairn {
namespace {

enum ExitStatus { kAgrees, kDisagrees, kCannotRun };

constexpr unsigned kMostSeconds = 470;
// The tests aim well short of that, since a size's time is only a guess from the one before.
constexpr double kPlannedSeconds = 330;

constexpr std::string_view kHelp =
    R"(Checks a GPU against the CPU, and times it, in under 8 minutes.

Usage: gpu-check [--quick] [--device NAME] [--limit KL]

  --quick        Half the checks, and only a toy model's speed
  --device NAME  Such as Vulkan1 (default: the first discrete GPU, or else the first device)
  --limit KL     The most mean KL divergence that counts as agreement (default: 0.01)

It writes up to 600 MB of models below TMPDIR, or /tmp, and removes them. It exits with 0 if the
device agrees with the CPU, with 1 if it does not, and with 2 if the check could not finish.
)";

struct CheckOptions {
  bool help = false;
  bool quick = false;
  double limit = 0.01;
  DeviceOptions devices;
};

double parse_limit(std::string_view text) {
  double limit = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), limit);
  if (error != std::errc() || end != text.end() || !(limit >= 0)) {
    fail(ErrorCode::kInvalidArgument, "--limit: expected a number such as 0.01, got '{}'", text);
  }
  return limit;
}

CheckOptions parse_options(std::span<char*> arguments) {
  CheckOptions options;
  options.devices.layers = kAllLayers;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view name = arguments[index];
    const bool has_value = index + 1 < arguments.size();
    if (name == "--help" || name == "-h") {
      options.help = true;
    } else if (name == "--quick") {
      options.quick = true;
    } else if (name == "--device" && has_value) {
      options.devices.names = std::vector<std::string>{arguments[++index]};
    } else if (name == "--limit" && has_value) {
      options.limit = parse_limit(arguments[++index]);
    } else {
      fail(ErrorCode::kInvalidArgument, "'{}' is unknown or lacks its value; see --help", name);
    }
  }
  return options;
}

// ggml's lines on each device, which name its matrix and integer extensions, belong in a report.
Device choose_device(const DeviceOptions& options) {
  ggml_backend_reg* vulkan = ggml_backend_vk_reg();
  std::vector<Device> visible;
  for (std::size_t index = 0; vulkan != nullptr && index < ggml_backend_reg_dev_count(vulkan);
       ++index) {
    if (const auto device = describe_device(ggml_backend_reg_dev_get(vulkan, index))) {
      fmt::print("{}: {}, {}, {} of {} MiB free\n", device->name, device->description,
                 name_of(device->kind), device->free_bytes / kMiB, device->total_bytes / kMiB);
      visible.push_back(*device);
    }
  }
  if (visible.empty()) {
    fail(ErrorCode::kNotFound,
         "no GPU was found; install its driver for Vulkan 1.2 or later, or set VK_DRIVER_FILES to "
         "the driver's JSON file");
  }
  const Device device = choose_devices(visible, options).front();
  avoid_software_driver_faults({device});
  return device;
}

void stop_for_time(int /*signal*/) {
  constexpr std::string_view kMessage = "\nerror: stopped, since eight minutes are up\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kCannotRun);
}

ExitStatus check(const CheckOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::signal(SIGALRM, stop_for_time);
  alarm(kMostSeconds);
  fmt::print("Cairn {} on {}, {} cores\n", CAIRN_VERSION, processor_name(), usable_cores());
  const Device device = choose_device(options.devices);
  const bool agrees = check_agreement(device, options.limit, options.quick);
  if (agrees) {
    report_speeds(device, kPlannedSeconds - seconds(), options.quick);
  }
  fmt::print("\n{} {} with the CPU. That took {:.0f} s.\n", device.name,
             agrees ? "agrees" : "DISAGREES", seconds());
  return agrees ? kAgrees : kDisagrees;
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) {
  // What was measured must survive a driver that takes the process down.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  try {
    const cairn::CheckOptions options = cairn::parse_options({argv + 1, argv + argc});
    if (options.help) {
      fmt::print("{}", cairn::kHelp);
      return 0;
    }
    return cairn::check(options);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "\nerror: %s\n", error.what());
    return cairn::kCannotRun;
  }
}
