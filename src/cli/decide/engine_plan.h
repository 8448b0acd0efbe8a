#pragma once

#include <cstddef>

#include "cli/decide/batch.h"
#include "cli/decide/options.h"
#include "cli/model_plan.h"
#include "program/program.h"
#include "weights/model_file.h"

namespace cairn {

// An engine that is no larger than these prompts need. `model` stands for the options' own. Throws
// what plan_model does.
ModelPlan plan_decide_engine(const DecideOptions& options, ModelOptions model,
                             const TokenCounts& counts, const ModelFile& file,
                             const Program& program);

// How many batches to keep in the engine, so that it never waits for the next to be encoded.
std::size_t batches_in_flight(const EngineOptions& plan);

}  // namespace cairn
