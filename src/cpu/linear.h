#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/token.h"
#include "cpu/packed_weights.h"
#include "cpu/workspace.h"
#include "program/program.h"

namespace cairn {

// Runs the ops that multiply by weights. A task is one tile of output channels, for every row.
class LinearRunner {
 public:
  // `weights` has the program's matrices, and must outlive it.
  LinearRunner(const Program& program, const PackedWeights& weights, Workspace& workspace);

  // Of the program and its sides, each once.
  static std::vector<const Tensor*> all_matrices(const Program& program);
  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  void reserve(std::size_t rows);
  // Unless `wanted` is empty, it computes only the tiles that hold those output channels.
  void run(const op::Linear& op, std::span<const Token> wanted = {});
  void run(const op::GatedLinear& op);

 private:
  // Rounds `input` to each format that `matrix` needs and that `done` does not yet list.
  void quantize(Value input, const Matrix& matrix, std::array<bool, kInputFormats>& done);
  // Leaves the tile's products in one of the thread's two outputs, and returns that.
  float* multiply(Value input, const Matrix& matrix, std::size_t tile, std::size_t thread,
                  std::size_t output);

  Workspace* workspace_;
  const PackedWeights& weights_;
  std::size_t widest_input_;
  std::array<Buffer, kInputFormats> inputs_;  // By InputFormat.
  ThreadScratch scratch_;
  std::array<ThreadScratch, 2> outputs_;
};

}  // namespace cairn
