#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cli/model_flags.h"
#include "engine/engine_options.h"
#include "gpu/offload.h"
#include "program/program.h"
#include "weights/model_file.h"

namespace cairn {

// MemoryBudget shrinks no step below it. A shorter one saves little more, and reads the weights too
// often for a prompt.
inline constexpr std::size_t kLeastStepRows = 64;

// One use of a process's resident memory, at its largest.
struct MemoryPart {
  std::string_view name;
  std::size_t bytes = 0;
};

// What stands for --memory-budget when it is not given.
std::size_t default_memory_budget();

// Divides --memory-budget. The cache gets what the other parts leave, and those are computed from
// the model and the flags, so a restart chooses the same. It borrows the options and the program.
class MemoryBudget {
 public:
  MemoryBudget(const ModelOptions& options, const ModelFile& file, const Program& program,
               const Offload& offload = {});

  // Streams the CPU's experts if a flag asks for it, or if nothing that fit() may give up would
  // make room for them all.
  void place_experts(EngineOptions& plan) const;
  // Does that, and sets `plan.cache_bytes`. Where the flags allow, it shrinks the step, and then
  // the context or the cache's types, until one full sequence fits. If only the model file and that
  // sequence do, it warns and plans for no more cache than that. Otherwise it throws kOutOfMemory.
  void fit(EngineOptions& plan) const;

  // What the other parts leave.
  std::size_t cache_room(const EngineOptions& plan) const;
  // What one full sequence and the process leave for weights, scratch and devices.
  std::size_t room_for_backend(const EngineOptions& plan) const;

  // The cache is the last.
  std::vector<MemoryPart> parts(const EngineOptions& plan) const;
  std::size_t total_bytes(const EngineOptions& plan) const;
  // Such as "weights 372.7 MiB, scratch 29.0 MiB, ...".
  std::string describe(const EngineOptions& plan) const;
  // Whether the CPU's experts are resident or streamed, in words. Empty if it has none.
  std::string describe_experts(const EngineOptions& plan) const;

 private:
  EngineOptions least_plan(const EngineOptions& plan) const;
  std::size_t least_total_bytes(const EngineOptions& plan) const;
  void check_pinned_experts(const EngineOptions& plan) const;
  std::size_t streamed_bytes(const EngineOptions& plan) const;
  std::size_t bytes_beside_cache(const EngineOptions& plan) const;
  std::size_t scratch_bytes(const EngineOptions& plan) const;
  std::size_t mib_needed(const EngineOptions& plan) const;
  EngineOptions with_least_step(EngineOptions plan) const;
  bool fit_step(EngineOptions& plan) const;
  void cap_context(EngineOptions& plan) const;
  void choose_cache(const std::vector<CacheSettings>& choices, EngineOptions& plan) const;
  void overspend(EngineOptions& plan) const;

  const ModelOptions* options_;
  const Program* program_;
  Offload offload_;
  std::size_t file_bytes_;  // Less what devices hold in memory of their own.
  std::size_t weight_bytes_;
  ExpertFootprint experts_;
  std::size_t vocabulary_bytes_;
  CpuOptions cpu_;
  std::size_t budget_;
  std::size_t least_room_;  // For the cache, whatever the budget leaves.
};

}  // namespace cairn
