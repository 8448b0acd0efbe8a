// Gathers the kernels of each target.

#include "cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/all_kernels.cc"
#include <hwy/foreach_target.h>
// Everything that is compiled for each target must follow foreach_target.h.
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cairn::HWY_NAMESPACE {

void add_row_kernels(Kernels& kernels);
void add_attention_kernels(Kernels& kernels);
void add_delta_net_kernels(Kernels& kernels);
void add_float_matmuls(Kernels& kernels);
void add_small_block_matmuls(Kernels& kernels);
void add_super_block_matmuls(Kernels& kernels);

void add_all_kernels(Kernels& kernels) {
  add_row_kernels(kernels);
  add_attention_kernels(kernels);
  add_delta_net_kernels(kernels);
  add_float_matmuls(kernels);
  add_small_block_matmuls(kernels);
  add_super_block_matmuls(kernels);
}

}  // namespace cairn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
