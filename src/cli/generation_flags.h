#pragma once

#include <functional>
#include <vector>

#include "chat/chat_prompter.h"
#include "cli/flags.h"
#include "engine/request.h"
#include "server/reasoning_format.h"
#include "weights/metadata.h"

namespace cairn {

// How `serve` and `chat` prompt and sample.
struct GenerationOptions {
  ChatOptions chat;
  ReasoningFormat reasoning_format = ReasoningFormat::kSeparate;
  // Flags override what a model recommends, but are read before it loads, so they wait here.
  std::vector<std::function<void(Request&)>> changes;

  // A request with no prompt. Throws kInvalidArgument if the flags do not suit the model.
  Request defaults(const Metadata& metadata, const Tokenizer& tokenizer) const;
};

void add_generation_flags(Flags& flags, GenerationOptions& options);

}  // namespace cairn
