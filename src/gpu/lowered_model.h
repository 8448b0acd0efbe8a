#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/device_segment.h"
#include "kv/remote_state.h"

namespace cairn::gpu {

// A program cut into segments.
struct LoweredProgram {
  const Program* program;
  CacheLayout layout;
  std::vector<Segment> segments;
  std::vector<std::unique_ptr<DeviceSegment>> on_device;  // For each segment; null on the CPU.
  std::vector<std::unique_ptr<LoweredProgram>> sides;
};

// A program and its sides on their devices. Until allocate() it only knows its sizes.
class LoweredModel final : public StateKeeper {
 public:
  // Throws kUnsupported, naming the layer and op, for what a device cannot run.
  LoweredModel(const Program& program, const CacheLayout& layout, const Placement& placement,
               const GpuLimits& limits);

  const LoweredProgram& main() const { return *main_; }
  // The ops that the CPU runs, as a program of their own.
  const Program& host_program() const { return host_program_; }
  const GpuLimits& limits() const { return limits_; }
  // What runs where, for logs and as a part of the disk tier's key.
  const std::string& placement() const { return description_; }
  std::size_t graph_runs() const;

  std::vector<DeviceBytes> device_bytes() const;
  std::size_t staging_bytes() const;
  // Throws kOutOfMemory.
  void allocate(std::size_t threads);

  // Whoever uses the segments holds this, since any thread may bring a state home.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
  // Under that lock.
  void forget_open_rows(const Step& step) const;
  // After a failure that left states half advanced. From then on, check_intact throws.
  void mark_broken(std::string cause) { broken_by_ = std::move(cause); }
  void check_intact() const;

  void bring_home(const Buffer& state) override;
  void bring_all_home();

 private:
  std::unique_ptr<LoweredProgram> lower_program(const Program& program, const CacheLayout& layout,
                                                const Placement& placement);

  GpuLimits limits_;
  Program host_program_;
  std::vector<std::unique_ptr<Device>> devices_;  // As Placement::devices.
  std::vector<std::pair<Device*, DeviceSegment*>> all_segments_;
  std::unique_ptr<LoweredProgram> main_;
  std::string description_;
  std::mutex mutex_;
  std::string broken_by_;
};

}  // namespace cairn::gpu
