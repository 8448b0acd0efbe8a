#pragma once

#include <cstddef>
#include <memory>

#include "cli/model_flags.h"
#include "engine/engine.h"
#include "program/backend.h"
#include "text/tokenizer.h"
#include "weights/model_file.h"

namespace cairn {

// What the flags and the machine's memory allow for this model. The context shrinks to what the
// budget holds, with a warning if -c asked for more. Throws kOutOfMemory if it holds nothing.
EngineOptions plan_engine(const ModelOptions& options, const ModelFile& file,
                          const Program& program);

// The model that the flags name, downloaded if need be, with its engine running.
struct LoadedModel {
  explicit LoadedModel(const ModelOptions& options);

  const ModelFile file;
  const Program program;
  const Tokenizer tokenizer;
  const EngineOptions engine_options;
  const std::unique_ptr<Backend> backend;
  Engine engine;
};

}  // namespace cairn
