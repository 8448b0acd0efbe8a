#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "chat/decisions/decision_settings.h"
#include "cli/decide/input.h"
#include "cli/decide/result_file.h"
#include "cli/model_flags.h"

namespace cairn {

enum class DecideMode { kDirect, kSerial, kShared };

std::string_view name_of(DecideMode mode);

// What the flags of `cairn decide` ask for.
struct DecideOptions {
  InputFiles input;
  std::string output;
  ExistingOutput existing = ExistingOutput::kRefuse;
  bool check_only = false;
  DecideMode mode = DecideMode::kShared;
  std::optional<std::size_t> branches;  // That run together. Unset: as memory allows.
  bool full_vocabulary = false;
  DecisionSettings decision;
  std::string chat_template;  // Empty: the model's own.
  ModelOptions model;         // Its context is the limit on a prompt.
  // What results call the model.
  std::string source;
  std::string revision;
};

// Nothing when it has printed the help instead. Throws kInvalidArgument or kUnsupported.
std::optional<DecideOptions> parse_decide_options(Arguments arguments);

}  // namespace cairn
