#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "program/backend.h"
#include "quality/base_file.h"
#include "quality/corpus.h"
#include "quality/statistics.h"

namespace cairn {

// What one run over a corpus does besides scoring it. Everything is optional.
struct ScoringRun {
  BaseWriter* save = nullptr;        // Committed when the run ends.
  const BaseReader* base = nullptr;  // Its corpus starts with the run's.
  std::function<void(double fraction_done)> after_step = {};
  std::function<void(std::size_t chunks_done, const Statistics& so_far)> after_chunk = {};
};

// Runs a model over a corpus. It holds the logits of one step at a time, in at most
// kMostLogitBytes. The back end must outlive it; one thread at a time may call it.
class Scorer {
 public:
  static constexpr std::size_t kMostLogitBytes = 128 * kMiB;

  // `leading` replaces each chunk's first token. 0 threads: all usable cores.
  Scorer(Backend& backend, std::optional<Token> leading, std::size_t step_rows,
         std::size_t threads);

  // Throws kBadModel for logits that are not numbers, and what the run's files throw.
  Statistics run(const Corpus& corpus, const CacheLayout& layout, const ScoringRun& run);

 private:
  // `truths` are the tokens that follow the rows, and `first` counts the rows scored before them.
  std::vector<TokenScore> score_step(const StepLogits& logits, std::span<const Token> truths,
                                     std::size_t first, const ScoringRun& run);

  Backend* backend_;
  std::optional<Token> leading_;
  std::size_t step_rows_;
  std::size_t scored_step_rows_;
  ThreadPool threads_;
  std::vector<std::uint16_t> base_rows_;
};

}  // namespace cairn
