#pragma once

#include "cli/model_flags.h"
#include "engine/engine_options.h"
#include "gpu/offload.h"
#include "weights/model_file.h"

namespace cairn {

struct ModelPlan {
  EngineOptions engine;
  Offload offload;
};

// What the flags ask for, before anything is fitted to memory.
EngineOptions plan_as_asked(const ModelOptions& options, const Program& program,
                            const DraftOptions& drafting = {});

// Places the model on the devices that the flags choose, for an engine as `asked`. Where the flags
// leave them open, it may shorten the context and lengthen the tail. Throws what fit_devices does.
ModelPlan plan_devices(const ModelOptions& options, const ModelFile& file, const Program& program,
                       const EngineOptions& asked);

// What the flags, the devices' free memory and the machine's total memory allow for this model; see
// fit_devices and MemoryBudget::fit. Throws kOutOfMemory, and what CacheLayout does.
ModelPlan plan_model(const ModelOptions& options, const ModelFile& file, const Program& program,
                     const DraftOptions& drafting = {});

}  // namespace cairn
