#pragma once

#include <cstddef>

#include "cpu/kernels/matmul_kernels.h"
#include "program/ops.h"

namespace cairn {

// Work on one row of floats. An output may be one of the inputs.
struct RowKernels {
  // output = input * activation(gate)
  using Gate = void (*)(const float* input, const float* gate, std::size_t size, float* output);

  Gate gate_by(Activation activation) const {
    return activation == Activation::kSilu   ? gate_by_silu
           : activation == Activation::kGelu ? gate_by_gelu
                                             : gate_by_sigmoid;
  }

  void (*normalize)(const float* input, const Norm& norm, float* output);
  void (*add)(const float* left, const float* right, std::size_t size, float* output);
  void (*scale)(const float* input, float factor, std::size_t size, float* output);
  // output += input * factor
  void (*add_scaled)(const float* input, float factor, std::size_t size, float* output);
  Gate gate_by_silu;
  Gate gate_by_gelu;
  Gate gate_by_sigmoid;
  void (*soft_cap)(float* values, float limit, std::size_t size);
  // `turns` holds a cosine for each pair, then a sine for each.
  void (*rotate)(float* head, const Rope& rope, const float* turns);
  // Applies the orthonormal Hadamard transform, its own inverse, to each `width` values. That is 1
  // for none, or a power of two from 64 on.
  void (*hadamard)(float* values, std::size_t size, std::size_t width);
  // `size` is a whole number of the format's blocks. Chunks are written `stride` apart.
  void (*quantize)(const float* input, std::size_t size, InputFormat format, InputChunk* chunks,
                   std::size_t stride);
};

}  // namespace cairn
