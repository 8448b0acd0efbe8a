#pragma once

#include <functional>
#include <memory>

#include "cli/load_backend.h"
#include "cli/speculation.h"
#include "engine/engine.h"
#include "program/backend.h"
#include "text/tokenizer.h"
#include "weights/model_file.h"

namespace cairn {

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
  const LoadedBackend loaded;
  const EngineOptions& engine_options = loaded.plan.engine;
  const Offload& offload = loaded.plan.offload;
  const std::unique_ptr<Backend>& backend = loaded.backend;
  Engine engine;
};

}  // namespace cairn
