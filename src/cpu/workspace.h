#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/thread_pool.h"
#include "cpu/kernels/kernels.h"
#include "program/program.h"

namespace cairn {

// What the ops of one CPU back end share: threads, kernels and the running step's activations.
class Workspace {
 public:
  Workspace(const Program& program, const Kernels& chosen, ThreadPool& pool)
      : kernels(chosen), threads(pool), program_(&program), values_(program.widths.size()) {}

  std::size_t width(Value value) const { return program_->widths[value.index]; }
  float* row(Value value, std::size_t index) const {
    return values_[value.index].as<float>() + index * width(value);
  }
  // All the rows that the next op works on.
  std::span<const float> rows_of(Value value) const { return {row(value, 0), rows * width(value)}; }

  // Makes room for a step of `row_count` rows, of which `outputs` need logits.
  void reserve(std::size_t row_count, std::size_t outputs) {
    for (std::size_t index = 0; index < values_.size(); ++index) {
      values_[index].reserve(value_bytes(*program_, {index}, row_count, outputs));
    }
  }
  static std::size_t value_bytes(const Program& program, Value value, std::size_t row_count,
                                 std::size_t outputs) {
    const bool is_logits = value.index == program.logits.index;
    return (is_logits ? outputs : row_count) * program.widths[value.index] * sizeof(float);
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
  ThreadPool& threads;
  std::size_t rows = 0;  // That the next op works on.

 private:
  const Program* program_;
  std::vector<Buffer> values_;
};

// An equal piece of scratch memory for each thread, aligned to a cache line.
class ThreadScratch {
 public:
  static std::size_t bytes_for(std::size_t threads, std::size_t bytes) {
    return mapped_bytes(threads * round_up(bytes, kAlignment));
  }

  void reserve(std::size_t threads, std::size_t bytes) {
    const std::size_t stride = std::max(stride_, round_up(bytes, kAlignment));
    buffer_.reserve(threads * stride);
    stride_ = stride;
  }

  template <class T>
  T* of(std::size_t thread) const {
    return reinterpret_cast<T*>(buffer_.data() + thread * stride_);
  }

 private:
  static constexpr std::size_t kAlignment = 64;

  Buffer buffer_;
  std::size_t stride_ = 0;
};

}  // namespace cairn
