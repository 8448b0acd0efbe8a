#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "base/thread_pool.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// The CPU's ops advance recurrent states in place, and a device or the read of an expert may fail
// after them. This keeps their layers as they were before the step.
class RecurrentUndo {
 public:
  explicit RecurrentUndo(const Program& program);

  std::size_t bytes_per_sequence() const { return offsets_.back() * sizeof(float); }

  void save(const Step& step, ThreadPool& threads);
  void restore(const Step& step, ThreadPool& threads) const {
    copy(step, threads, /*saving=*/false);
  }

 private:
  void copy(const Step& step, ThreadPool& threads, bool saving) const;

  std::vector<std::size_t> layers_;         // Into StateShape::recurrent_floats.
  std::vector<std::size_t> offsets_ = {0};  // Of each in a sequence's floats, and then their count.
  Buffer saved_;
};

}  // namespace cairn
