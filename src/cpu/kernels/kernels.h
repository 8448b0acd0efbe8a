#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cpu/kernels/attention_kernels.h"
#include "cpu/kernels/delta_net_kernels.h"
#include "cpu/kernels/matmul_kernels.h"
#include "cpu/kernels/row_kernels.h"

namespace cairn {

// Every kernel, compiled for one instruction set. Kernels keep no state, so any thread may call
// them. Each adds its floats in an order that depends on nothing but the instruction set.
struct Kernels {
  std::string name;
  RowKernels rows;
  AttentionKernels attention;
  DeltaNetKernels delta_net;
  std::vector<MatmulKernel> tuned_matmuls;
  MatmulKernel decoding_matmul;  // For every other type.

  const MatmulKernel& matmul(ggml_type type) const;
};

// Those that this processor can run, the best first.
const std::vector<Kernels>& supported_kernels();

// By name in any letter case, or the best when it is empty. Throws kUnsupported.
const Kernels& find_kernels(std::string_view name);

}  // namespace cairn
