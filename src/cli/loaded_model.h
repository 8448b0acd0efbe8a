#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "cli/model_flags.h"
#include "cli/speculation.h"
#include "engine/engine.h"
#include "program/backend.h"
#include "text/tokenizer.h"
#include "weights/model_file.h"

namespace cairn {

// What the flags ask for, before anything is fitted to memory.
EngineOptions plan_as_asked(const ModelOptions& options, const Program& program,
                            const DraftOptions& drafting = {});

// What the flags and the machine's total memory allow for this model; see MemoryBudget::fit. Throws
// kOutOfMemory, and what CacheLayout does.
EngineOptions plan_engine(const ModelOptions& options, const ModelFile& file,
                          const Program& program, const DraftOptions& drafting = {});

// Makes the tier below the engine's memory, or null for none.
using MakeStore = std::function<std::unique_ptr<StateStore>(
    const ModelFile& file, const Backend& backend, const CacheLayout& layout)>;

// The model that the flags name, downloaded if need be, with its engine running.
struct LoadedModel {
  explicit LoadedModel(const ModelOptions& options, const DraftSettings& drafts = {},
                       const MakeStore& make_store = {});

  CacheLayout cache_layout() const { return engine_options.layout(program.state); }

  const ModelFile file;
  const Speculation speculation;
  const Program& program;
  const Tokenizer tokenizer;
  const EngineOptions engine_options;
  const std::unique_ptr<Backend> backend;
  Engine engine;
};

}  // namespace cairn
