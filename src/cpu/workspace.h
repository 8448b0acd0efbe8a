#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "base/thread_pool.h"
#include "cpu/kernels/kernels.h"
#include "program/program.h"

namespace cairn {

// What the ops of one CPU back end share: threads, kernels and the running step's activations.
class Workspace {
 public:
  Workspace(const Program& program, const Kernels& chosen, std::size_t thread_count)
      : kernels(chosen),
        threads(thread_count),
        widths_(program.widths),
        values_(program.widths.size()) {}

  std::size_t width(Value value) const { return widths_[value.index]; }
  float* row(Value value, std::size_t index) const {
    return values_[value.index].as<float>() + index * width(value);
  }
  void reserve(Value value, std::size_t row_count) {
    values_[value.index].reserve(row_count * width(value) * sizeof(float));
  }

  // Calls body(row, thread) for each row, in runs long enough to be worth a task.
  template <class Body>
  void for_each_row(const Body& body) {
    constexpr std::size_t kRun = 8;
    threads.for_each(divide_up(rows, kRun), [&](std::size_t task, std::size_t thread) {
      for (std::size_t index = task * kRun; index < std::min(rows, (task + 1) * kRun); ++index) {
        body(index, thread);
      }
    });
  }

  const Kernels& kernels;
  ThreadPool threads;
  std::size_t rows = 0;  // That the next op works on.

 private:
  std::vector<std::size_t> widths_;
  std::vector<Buffer> values_;
};

// An equal piece of scratch memory for each thread, aligned to a cache line.
class ThreadScratch {
 public:
  void reserve(std::size_t threads, std::size_t bytes) {
    const std::size_t stride = std::max(stride_, round_up(bytes, 64));
    buffer_.reserve(threads * stride);
    stride_ = stride;
  }

  template <class T>
  T* of(std::size_t thread) const {
    return reinterpret_cast<T*>(buffer_.data() + thread * stride_);
  }

 private:
  Buffer buffer_;
  std::size_t stride_ = 0;
};

}  // namespace cairn
