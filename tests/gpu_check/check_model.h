#pragma once

#include <filesystem>

#include "gpu/devices.h"
#include "gpu/placement.h"
#include "kv/cache_settings.h"
#include "models/registry.h"
#include "support/generated_model.h"

namespace cairn {

// A generated model, in a temporary file that is gone however the process ends.
struct CheckModel {
  explicit CheckModel(const ModelRecipe& recipe)
      : file(written(recipe, TemporaryFolder() / "model.gguf")), program(load_program(file)) {}

  Placement wholly_on(const Device& device) const {
    return {.devices = {device.handle},
            .layers = std::vector<Place>(program.layer_starts.size(), 0),
            .head = 0};
  }

  const ModelFile file;
  const Program program;

 private:
  static std::filesystem::path written(const ModelRecipe& recipe, std::filesystem::path path) {
    write_generated_model(recipe, path);
    return path;
  }
};

inline CacheSettings cache_of(CacheType type, std::size_t tail_tokens = 0) {
  return {.layers = {{type, type}}, .tail_tokens = type == CacheType::kF16 ? 0 : tail_tokens};
}

}  // namespace cairn
