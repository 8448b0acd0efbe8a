#pragma once

#include <cstddef>

#include "base/buffer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Runs delta net ops. A task is one head of one sequence, which it walks token by token.
class DeltaNetRunner {
 public:
  DeltaNetRunner(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  void reserve(std::size_t rows);
  void run(const op::DeltaNet& op, const Step& step);
  // Advances the states by the accepted drafts, whose inputs are back in place.
  void replay(const op::DeltaNet& op, const Step& step);

 private:
  template <class StretchesOf>
  void walk(const op::DeltaNet& op, const Step& step, const StretchesOf& stretches_of);
  // Heads are numbered through the queries, the keys and the values.
  float* convolved(const op::DeltaNet& op, const Step::Stretch& stretch, std::size_t head) const;
  void convolve(const op::DeltaNet& op, const CacheLayout& layout, const Step::Stretch& stretch,
                std::size_t head) const;
  void advance(const op::DeltaNet& op, const CacheLayout& layout, const Step::Stretch& stretch,
               std::size_t value_head, std::size_t thread) const;

  Workspace* workspace_;
  std::size_t most_channels_;
  Buffer convolved_;  // [head][row][channel]
  ThreadScratch gates_;
  ThreadScratch branch_heads_;  // One head's state, for a stretch that keeps none.
};

}  // namespace cairn
