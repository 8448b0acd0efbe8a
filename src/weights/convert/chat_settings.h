#pragma once

#include <filesystem>

#include "weights/metadata.h"

namespace cairn {

// Adds the chat templates and the recommended sampling settings that `folder` has, if any.
// Throws kBadModel or kIo.
void add_chat_settings(const std::filesystem::path& folder, Metadata& metadata);

}  // namespace cairn
