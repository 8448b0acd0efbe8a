#pragma once

#include <cstddef>

#include "cpu/cpu_backend.h"

namespace cairn {

// What a CPU back end will take, known before it is built. The sizes come from the functions by
// which its parts allocate.

std::size_t thread_count(const CpuOptions& options);

// The matrices in their kernels' layouts, and the program's own vectors. An embedding
// table counts only if it also gives the logits. Throws kUnsupported for an instruction set.
std::size_t cpu_weight_bytes(const Program& program, const CpuOptions& options);

// What changes when the experts of the program and its sides are streamed. All 0 without any.
struct ExpertFootprint {
  std::size_t experts = 0;
  std::size_t bytes = 0;           // Of them all in the expert cache.
  std::size_t resident_bytes = 0;  // Their part of cpu_weight_bytes.
  std::size_t scratch_bytes = 0;   // To read them.
  std::size_t undo_bytes = 0;      // For each sequence in a step.
};
ExpertFootprint expert_footprint(const Program& program, const CpuOptions& options);

// Enough for any steps of up to `rows` rows, of which up to `outputs` need logits, at any depth.
std::size_t cpu_scratch_bytes(const Program& program, const CpuOptions& options, std::size_t rows,
                              std::size_t outputs);

}  // namespace cairn
