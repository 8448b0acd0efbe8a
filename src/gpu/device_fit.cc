#include "gpu/device_fit.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <string>
#include <variant>

#include "base/error.h"
#include "gpu/layer_split.h"

namespace cairn {
namespace {

constexpr std::size_t kContextStride = 256;
// A coding agent's first prompt alone can be half of this.
constexpr std::size_t kLeastContext = 32768;
// A set number of layers leaves nothing else to give up, and a short context beats no start.
constexpr std::size_t kLeastContextOfSetLayers = 4096;
// Room for this many sequences comes before context beyond the least; for more, only after.
constexpr std::size_t kFirstSequences = 4;

// The last number from `least` to `most` that holds, or `least`, which is never tried. The sizes
// are not quite monotonic, but any other result was seen to hold.
std::size_t last_that(std::size_t least, std::size_t most, const auto& holds) {
  if (least == most || holds(most)) {
    return most;
  }
  const auto between = std::views::iota(least + 1, most);
  return least +
         static_cast<std::size_t>(std::ranges::partition_point(between, holds) - between.begin());
}

GpuLimits with_context(GpuLimits limits, std::size_t context) {
  limits.context = context;
  limits.cache_tokens = context;
  return limits;
}

class Fit {
 public:
  Fit(const Program& program, const std::vector<Device>& devices, const DeviceOptions& options,
      const FitRequest& request)
      : program_(&program),
        devices_(&devices),
        options_(&options),
        request_(&request),
        layers_(program.layer_starts.size()),
        has_experts_(std::ranges::any_of(
            program.ops, [](const Op& any) { return std::holds_alternative<op::Experts>(any); })) {}

  Offload run() {
    const GpuLimits& wanted = request_->limits;
    GpuLimits limits = with_context(wanted, least_context());
    limits.sequences = 1;
    Offload offload = options_->layers ? place(*options_->layers, options_->cpu_expert_layers)
                                       : most_that_fits(limits);
    if (offload.on_cpu()) {
      return offload;
    }
    limits = add_sequences(offload, limits, std::min(wanted.sequences, kFirstSequences));
    limits = add_sequences(offload, lengthen_context(offload, limits), wanted.sequences);
    return measured(offload, add_contexts(offload, limits));
  }

 private:
  std::size_t least_context() const {
    const std::size_t wanted = request_->limits.context;
    const std::size_t usual = options_->layers ? kLeastContextOfSetLayers : kLeastContext;
    return request_->may_shorten_context ? std::min(wanted, options_->least_context.value_or(usual))
                                         : wanted;
  }

  std::size_t room(const Device& device) const {
    const auto index = static_cast<std::size_t>(
        std::ranges::find(*devices_, device.name, &Device::name) - devices_->begin());
    const std::size_t margin = options_->margins[std::min(index, options_->margins.size() - 1)];
    return device.free_bytes - std::min(device.free_bytes, margin);
  }

  std::vector<Place> split(std::size_t count, std::size_t cpu_expert_layers) const {
    std::vector<double> shares = options_->split;
    shares.resize(devices_->size());
    if (std::reduce(shares.begin(), shares.end()) > 0) {
      return split_by_count(*program_, count, shares);
    }
    std::ranges::transform(*devices_, shares.begin(), [&](const Device& device) {
      return static_cast<double>(room(device) + 1);
    });
    return split_by_bytes(*program_, count, shares, cpu_expert_layers);
  }

  // It leaves out the devices that get nothing.
  Offload place(std::size_t count, std::size_t cpu_expert_layers) const {
    Offload offload;
    Placement& placement = offload.placement;
    placement.cpu_expert_layers = has_experts_ ? std::min(cpu_expert_layers, layers_) : 0;
    placement.cache_on_cpu = options_->cache_on_cpu;
    placement.draft_on_cpu = options_->draft_on_cpu;
    placement.layers = split(count, placement.cpu_expert_layers);
    for (Place& place : placement.layers) {
      if (!place) {
        continue;
      }
      const Device& device = (*devices_)[*place];
      if (offload.devices.empty() || offload.devices.back().name != device.name) {
        offload.devices.push_back(device);
        placement.devices.push_back(device.handle);
      }
      place = offload.devices.size() - 1;
    }
    placement.head = placement.layers.back();
    placement.layers.pop_back();
    return offload;
  }

  Offload measured(Offload offload, const GpuLimits& limits) const {
    offload.limits = limits;
    offload.memory = request_->measure(offload.placement, limits);
    return offload;
  }

  bool is_within_room(const Offload& offload) const {
    for (std::size_t index = 0; index < offload.devices.size(); ++index) {
      if (offload.memory.devices[index].total() > room(offload.devices[index])) {
        return false;
      }
    }
    const std::size_t shared = offload.shared_bytes();
    const std::size_t on_host = shared + offload.memory.host_weights + offload.memory.host_scratch;
    return offload.device_bytes().total() <= options_->most_bytes &&
           (shared == 0 || on_host <= request_->host_room(offload.limits.context));
  }

  // A device may also refuse a buffer for its size.
  bool fits(const Offload& offload, const GpuLimits& limits) {
    try {
      return is_within_room(measured(offload, limits));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) {
        throw;
      }
      refusal_ = error.what();
      return false;
    }
  }

  // Each rung adds a layer without its experts, and then each adds a layer's experts.
  Offload most_that_fits(const GpuLimits& limits) {
    const std::size_t all = layers_ + 1;
    const std::size_t with_experts =
        has_experts_ ? layers_ - std::min(options_->cpu_expert_layers, layers_) : 0;
    const auto at = [&](std::size_t rung) {
      return place(rung, layers_ - (rung - std::min(rung, all)));
    };
    const std::size_t best =
        last_that(0, all + with_experts, [&](std::size_t rung) { return fits(at(rung), limits); });
    Offload offload = best > 0 ? at(best) : Offload();
    if (!refusal_.empty()) {
      offload.warning = "-ngl auto leaves work on the CPU: " + refusal_;
    } else if (best == 0) {
      offload.warning = fmt::format("no layer fits in the free memory of {}; see --fit-target",
                                    devices_->front().name);
    }
    return offload;
  }

  GpuLimits lengthen_context(const Offload& offload, const GpuLimits& least) {
    const std::size_t most = request_->limits.context;
    const auto at = [&](std::size_t strides) {
      return with_context(least, std::min(least.context + strides * kContextStride, most));
    };
    return at(last_that(0, divide_up(most - least.context, kContextStride),
                        [&](std::size_t strides) { return fits(offload, at(strides)); }));
  }

  GpuLimits add_sequences(const Offload& offload, GpuLimits limits, std::size_t most) {
    limits.sequences = last_that(limits.sequences, most, [&](std::size_t sequences) {
      GpuLimits trial = limits;
      trial.sequences = sequences;
      return fits(offload, trial);
    });
    return limits;
  }

  // They take at most half of what is left, since another model may follow.
  GpuLimits add_contexts(const Offload& offload, GpuLimits limits) {
    const std::size_t contexts = last_that(1, limits.sequences, [&](std::size_t count) {
      GpuLimits twice = limits;
      twice.cache_tokens = (2 * count - 1) * limits.context;
      return fits(offload, twice);
    });
    limits.cache_tokens = contexts * limits.context;
    return limits;
  }

  const Program* program_;
  const std::vector<Device>* devices_;
  const DeviceOptions* options_;
  const FitRequest* request_;
  std::size_t layers_;
  bool has_experts_;
  std::string refusal_;  // The latest.
};

}  // namespace

Offload fit_devices(const Program& program, const std::vector<Device>& devices,
                    const DeviceOptions& options, const FitRequest& request) {
  return devices.empty() ? Offload() : Fit(program, devices, options, request).run();
}

}  // namespace cairn
