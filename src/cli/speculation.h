#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "cli/draft_settings.h"
#include "cli/model_flags.h"
#include "engine/engine_options.h"
#include "models/drafters/attached_drafter.h"
#include "program/program.h"
#include "weights/model_file.h"

namespace cairn {

// A model's program with the drafters that the flags name, or with those defaults that cost no
// context to speak of. `file` must outlive it.
class Speculation {
 public:
  // Downloads the draft model if need be. Throws kInvalidArgument for a drafter that does not suit
  // the model, and what load_program does.
  Speculation(const ModelOptions& model, const DraftSettings& settings, const ModelFile& file);
  Speculation(const Speculation&) = delete;
  Speculation& operator=(const Speculation&) = delete;

  const Program& program() const { return program_; }
  const DraftOptions& drafting() const { return drafting_; }

 private:
  struct Inputs;

  void take_named(const Inputs& inputs);
  void take_defaults(const Inputs& inputs);
  void build(const Inputs& inputs, const SpecTypes& types);
  void add_ngrams(const Inputs& inputs, SpecType type, bool is_alone);
  void add_simple(const Inputs& inputs);
  void add_attached(const Inputs& inputs, SpecType type);
  void fit_plain(Inputs& inputs) const;
  EngineOptions plan_for(const Inputs& inputs) const;
  std::size_t context_beside_head(const Inputs& inputs) const;
  std::size_t longest_context(const Inputs& inputs) const;
  bool fit_rows(const Inputs& inputs, std::size_t context);

  std::unique_ptr<ModelFile> draft_file_;
  Program program_;
  DraftOptions drafting_;
};

}  // namespace cairn
