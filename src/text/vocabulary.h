#pragma once

#include <memory>

#include "weights/metadata.h"

struct llama_model;

namespace cairn {

// A libllama model that holds only the vocabulary of `metadata`. libllama aborts the process on
// several kinds of damage, so it never sees the file: it gets a checked copy of the tokenizer's
// keys. It logs nothing from the first call on. Throws kBadModel or kUnsupported.
std::shared_ptr<const llama_model> load_vocabulary(const Metadata& metadata);

}  // namespace cairn
