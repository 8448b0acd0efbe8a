#pragma once

#include <cstddef>

#include "cli/decide/batch.h"
#include "cli/decide/options.h"
#include "cli/decide/result_file.h"
#include "engine/engine.h"

namespace cairn {

// What scoring borrows.
struct DecideRun {
  const DecideOptions& options;
  const DecideInput& input;
  const DecisionEncoder& encoder;
  const Json& model;  // From describe_model.
  Engine& engine;
  ResultFile& results;
};

struct ScoringTotals {
  std::size_t decisions = 0;
  std::size_t computed_tokens = 0;
  // Decisions whose options' share of the probability was read, and those where it was low.
  std::size_t weighed = 0;
  std::size_t low_mass = 0;
};

// Adds the results that are missing, with a progress bar. SIGINT or SIGTERM makes it return early.
// Throws what the engine or the file does.
ScoringTotals score_missing_rows(const DecideRun& run);

}  // namespace cairn
