#pragma once

#include <cstddef>

#include "cli/decide/batch.h"
#include "cli/decide/options.h"
#include "engine/engine_options.h"
#include "program/program.h"
#include "weights/model_file.h"

namespace cairn {

// An engine that is no larger than these prompts need. Throws what plan_engine does.
EngineOptions plan_decide_engine(const DecideOptions& options, const TokenCounts& counts,
                                 const ModelFile& file, const Program& program);

// How many batches to keep in the engine, so that it never waits for the next to be encoded.
std::size_t batches_in_flight(const EngineOptions& plan);

}  // namespace cairn
