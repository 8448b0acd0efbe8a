#pragma once

#include <cstddef>
#include <optional>

#include "cli/flags.h"
#include "cli/model_source.h"
#include "cpu/cpu_backend.h"
#include "models/registry.h"

namespace cairn {

// Which model to run and how, as every command that loads one takes it.
struct ModelOptions {
  ModelSource source;
  RopeOverrides rope;
  CpuOptions cpu;
  std::size_t context = 0;  // 0: the model's own.
  std::size_t batch = 2048;
  std::size_t micro_batch = 512;
  std::size_t parallel = 4;
  std::optional<std::size_t> memory_budget;  // In bytes, for the weights and the cache.
};

// Adds the flags that set `options`, and llama.cpp's others, which are accepted or refused.
void add_model_flags(Flags& flags, ModelOptions& options);

}  // namespace cairn
