#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/loaded_model.h"

namespace cairn {

enum class BenchFormat { kMarkdown, kJson, kJsonLines };

// Reading `prompt` tokens or generating `generated`, after `depth` tokens that are not timed.
struct BenchResult {
  std::size_t prompt = 0;
  std::size_t generated = 0;
  std::size_t depth = 0;
  std::vector<double> tokens_per_second;
  std::size_t cached_tokens = 0;  // In the sequence at its end, when it held `resident_bytes`.
  std::size_t resident_bytes = 0;
  std::optional<std::size_t> peak_bytes = {};  // With --kv-memory.
  std::size_t streams = 0;  // That generate at once, with --streams. The bytes are those of one.
};

// JSON has llama-bench's field names.
std::string format_bench(const LoadedModel& model, const ModelOptions& options,
                         std::span<const BenchResult> results, BenchFormat format);

}  // namespace cairn
