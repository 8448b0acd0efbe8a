#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "weights/hub/file_choice.h"
#include "weights/hub/pull_observer.h"

namespace cairn {

// The GGUF in `folder` that `wish` names, or a conversion of its safetensors, which is kept in the
// cache. It only reads the folder. Throws what require_files and convert_to_gguf do.
std::filesystem::path model_in_folder(const std::filesystem::path& folder, const ModelWish& wish,
                                      PullObserver& observer);

// By name: each GGUF model in `folder`, and each subfolder in which model_in_folder finds one. Of
// two with one name, the file counts. Throws kIo.
std::map<std::string, std::filesystem::path> list_models(const std::filesystem::path& folder);

}  // namespace cairn
