#pragma once

#include "weights/model_file.h"

namespace cairn {

// Throws kInvalidArgument, naming the first difference, unless an id means the same to both. As in
// llama.cpp, one may have up to 128 more tokens, which are padding, and the first five may differ.
void check_draft_vocabulary(const ModelFile& target, const ModelFile& draft);

}  // namespace cairn
