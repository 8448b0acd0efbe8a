#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "cli/model_source.h"
#include "cpu/cpu_backend.h"
#include "gpu/device_options.h"
#include "kv/cache_settings.h"
#include "models/registry.h"
#include "prefix/prefix_options.h"

namespace cairn {

inline constexpr std::size_t kLongestContext = std::size_t{1} << 30;

// Which model to run and how, as every command that loads one takes it.
struct ModelOptions {
  ModelSource source;
  RopeOverrides rope;
  CpuOptions cpu;
  DeviceOptions devices;
  std::size_t context = 0;  // 0: the model's own.
  std::size_t batch = 2048;
  std::size_t micro_batch = 512;
  std::size_t parallel = 4;
  std::optional<std::size_t> memory_budget;  // In bytes, for the whole process.
  std::optional<std::size_t> expert_cache;   // The part of that for streamed experts, if pinned.
  bool lock_memory = false;
  CacheSettings cache;
  bool cache_given = false;              // Whether a flag or variable chose any of `cache`.
  std::vector<std::string> tail_groups;  // See TailRequest.
  PrefixOptions prefix;
  // Whether plan_model may choose what the flags leave open. Commands that measure turn it off
  // after parsing, and then get `context` and `cache` exactly, or an error.
  bool fit = true;
};

// Adds the flags that set `options`, and llama.cpp's others, which are accepted or refused.
void add_model_flags(Flags& flags, ModelOptions& options);

// The token and --offline, which `pull` takes too.
void add_hub_access_flags(Flags& flags, ModelSource& source);

}  // namespace cairn
