#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "cpu/packed_weights.h"
#include "program/program.h"

namespace cairn {

// An op's gate, up and down. In a fused op the first two are one tensor.
inline constexpr std::size_t kExpertMatrices = 3;

inline std::array<const Tensor*, kExpertMatrices> expert_tensors(const op::Experts& op) {
  return {op.gate, op.up != nullptr ? op.up : op.gate, op.down};
}

// How any one expert of a layer lies in a buffer of its own, and the pieces in which it is read.
struct ExpertLayout {
  // Some whole tiles of one matrix.
  struct Piece {
    std::size_t matrix = 0;
    std::size_t first_tile = 0;
    std::size_t rows = 0;
  };

  ExpertLayout(const op::Experts& op, const Kernels& kernels);

  bool describes(const op::Experts& op) const { return matrices.back().tensor == op.down; }
  // In the mapped file.
  std::span<const std::byte> source(const Piece& piece, std::size_t expert) const;

  std::size_t experts = 0;
  std::size_t used = 0;
  std::array<Matrix, kExpertMatrices> matrices;  // Without data.
  std::array<std::size_t, kExpertMatrices> offsets = {};
  std::vector<Piece> pieces;
  std::size_t bytes = 0;  // In whole pages.
  std::size_t file_bytes = 0;
};

// Of the program and its sides, each layer once.
std::vector<ExpertLayout> expert_layouts(const Program& program, const Kernels& kernels);

// The tensors that they describe, each once.
std::vector<const Tensor*> tensors_in(std::span<const ExpertLayout> layouts);

}  // namespace cairn
