#pragma once

#include <cstddef>
#include <filesystem>

#include "weights/convert/json_value.h"
#include "weights/metadata.h"

namespace cairn {

// Adds the tokenizer.ggml keys for the tokenizer in `folder`, padded to the `size` rows of the
// embedding. `config` is the folder's config.json, and `metadata` names the architecture.
// Throws kNotFound, kBadModel or kUnsupported.
void add_vocabulary(const std::filesystem::path& folder, const JsonValue& config, std::size_t size,
                    Metadata& metadata);

}  // namespace cairn
