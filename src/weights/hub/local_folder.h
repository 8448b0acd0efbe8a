#pragma once

#include <filesystem>

#include "weights/hub/file_choice.h"
#include "weights/hub/pull_observer.h"

namespace cairn {

// The GGUF in `folder` that `wish` names, or a conversion of its safetensors, which is kept in the
// cache. It only reads the folder. Throws what require_files and convert_to_gguf do.
std::filesystem::path model_in_folder(const std::filesystem::path& folder, const ModelWish& wish,
                                      PullObserver& observer);

}  // namespace cairn
