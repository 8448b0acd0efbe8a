#include "gpu/lowered_model.h"

#include <algorithm>
#include <variant>

namespace cairn::gpu {
namespace {

// No op declares more, cache and constants included, beside four for each projection.
constexpr std::size_t kTensorsPerOp = 32;

std::size_t most_tensors(const Program& program) {
  std::size_t count = kTensorsPerOp * (program.ops.size() + 1);
  for (const Op& any : program.ops) {
    const auto* linear = std::get_if<op::Linear>(&any);
    count += linear != nullptr ? 4 * linear->projections.size() : 0;
  }
  for (const Program& side : program.sides) {
    count += most_tensors(side);
  }
  return count;
}

// A side that writes layers other than a drafter's is a model of its own, with its own pool.
bool is_separate_model(const Program& side) {
  return std::ranges::any_of(side.ops, [](const Op& any) {
    const auto* attention = std::get_if<op::Attention>(&any);
    return std::holds_alternative<op::DeltaNet>(any) ||
           (attention != nullptr && attention->stores() && !attention->kv.drafts);
  });
}

std::string describe_placement(const Placement& placement,
                               std::span<const std::unique_ptr<Device>> devices) {
  const auto name = [&](Place place) { return place ? devices[*place]->name() : "the CPU"; };
  std::string text;
  for (std::size_t first = 0, end = 0; first < placement.layers.size(); first = end) {
    while (end < placement.layers.size() && placement.layers[end] == placement.layers[first]) {
      ++end;
    }
    text += fmt::format("layers {}-{} on {}, ", first, end - 1, name(placement.layers[first]));
  }
  text += fmt::format("output on {}", name(placement.head));
  if (placement.cpu_expert_layers > 0) {
    text += fmt::format(", experts of {} layers on the CPU",
                        std::min(placement.cpu_expert_layers, placement.layers.size()));
  }
  text += placement.cache_on_cpu ? ", cache on the CPU" : "";
  return text;
}

GpuLimits at_least_one(GpuLimits limits) {
  for (std::size_t* limit : {&limits.step_rows, &limits.outputs, &limits.sequences}) {
    *limit = std::max<std::size_t>(*limit, 1);
  }
  return limits;
}

}  // namespace

LoweredModel::LoweredModel(const Program& program, const CacheLayout& layout,
                           const Placement& placement, const GpuLimits& limits)
    : limits_(at_least_one(limits)), host_program_(gpu::host_program(program, placement)) {
  for (ggml_backend_dev_t handle : placement.devices) {
    devices_.push_back(std::make_unique<Device>(handle, most_tensors(program)));
  }
  main_ = lower_program(program, layout, placement);
  description_ = describe_placement(placement, devices_);
}

std::unique_ptr<LoweredProgram> LoweredModel::lower_program(const Program& program,
                                                            const CacheLayout& layout,
                                                            const Placement& placement) {
  auto lowered = std::make_unique<LoweredProgram>(
      LoweredProgram{&program, layout, cut_segments(program, placement), {}, {}});
  for (const Segment& segment : lowered->segments) {
    std::unique_ptr<DeviceSegment>& runner = lowered->on_device.emplace_back();
    if (segment.place) {
      Device& device = *devices_[*segment.place];
      device.guard([&] {
        runner =
            std::make_unique<DeviceSegment>(program, segment, lowered->layout, limits_, device);
      });
      all_segments_.emplace_back(&device, runner.get());
    }
  }
  for (const Program& side : program.sides) {
    const CacheLayout side_layout = is_separate_model(side)
                                        ? CacheLayout(side.state, {{layout.settings().draft_types}})
                                        : layout;
    lowered->sides.push_back(lower_program(side, side_layout, place_side(side, placement)));
  }
  return lowered;
}

std::size_t LoweredModel::graph_runs() const {
  std::size_t runs = 0;
  for (const auto& device : devices_) {
    runs += device->runs();
  }
  return runs;
}

std::vector<DeviceBytes> LoweredModel::device_bytes() const {
  std::vector<DeviceBytes> bytes;
  bytes.reserve(devices_.size());
  for (const auto& device : devices_) {
    bytes.push_back(device->bytes());
  }
  return bytes;
}

std::size_t LoweredModel::staging_bytes() const {
  std::size_t bytes = 0;
  for (const auto& device : devices_) {
    bytes += device->bytes().total() > 0 ? device->staging_bytes() : 0;
  }
  return bytes;
}

void LoweredModel::allocate(std::size_t threads) {
  for (const auto& device : devices_) {
    if (device->bytes().total() > 0) {
      device->guard([&] { device->allocate(threads); });
    }
  }
  for (const auto& entry : all_segments_) {
    entry.first->guard([&] { entry.second->graphs().reserve(); });
  }
}

void LoweredModel::forget_open_rows(const Step& step) const {
  for (const auto& [device, segment] : all_segments_) {
    for (const auto& shelf : segment->graphs().shelves) {
      shelf->forget_open_rows(step);
    }
  }
}

void LoweredModel::check_intact() const {
  for (const auto& device : devices_) {
    device->check_intact();
  }
  if (!broken_by_.empty()) {
    fail(ErrorCode::kIo, "recurrent states were lost when a device failed; restart. The cause: {}",
         broken_by_);
  }
}

void LoweredModel::bring_home(const Buffer& state) {
  const auto held = lock();
  check_intact();
  for (const auto& [device, segment] : all_segments_) {
    if (segment->graphs().states) {
      segment->graphs().states->bring_home(state);
    }
  }
}

void LoweredModel::bring_all_home() {
  const auto held = lock();
  for (const auto& [device, segment] : all_segments_) {
    if (segment->graphs().states) {
      segment->graphs().states->bring_all_home();
    }
  }
}

}  // namespace cairn::gpu
