#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn::gpu {

// The CPU's ops advance recurrent states in place, and a device may fail after them. This keeps
// their layers as they were before the step.
class HostUndo {
 public:
  explicit HostUndo(const Program& host_program);

  std::size_t bytes_per_sequence() const { return floats_ * sizeof(float); }

  void save(const Step& step);
  void restore(const Step& step) const { copy(step, /*saving=*/false); }

 private:
  void copy(const Step& step, bool saving) const;

  std::vector<std::size_t> layers_;  // Into StateShape::recurrent_floats.
  std::size_t floats_ = 0;
  Buffer saved_;
};

}  // namespace cairn::gpu
