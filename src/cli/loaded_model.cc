#include "cli/loaded_model.h"

namespace cairn {

LoadedModel::LoadedModel(const ModelOptions& options, const DraftSettings& drafts,
                         const MakeStore& make_store)
    : file(resolve_model(options.source)),
      speculation(options, drafts, file),
      program(speculation.program()),
      tokenizer(file.metadata()),
      loaded(load_backend(options, file, program,
                          [this](const ModelOptions& model) {
                            return plan_model(model, file, program, speculation.drafting());
                          })),
      engine(*backend, tokenizer, engine_options,
             make_store ? make_store(file, *backend, cache_layout()) : nullptr) {}

}  // namespace cairn
