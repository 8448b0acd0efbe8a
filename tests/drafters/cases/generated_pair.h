#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "drafters/drafting_model.h"
#include "support/generated_drafter.h"
#include "support/generated_model.h"

namespace cairn {

// A tiny target, deep enough for distinct taps and with heads that KVarN can store.
inline std::filesystem::path write_target(const std::string& architecture,
                                          const std::filesystem::path& path) {
  ModelRecipe recipe = tiny_recipe(architecture);
  if (architecture != "gemma4") {
    recipe.layers = 4;
    recipe.heads = 2;
    recipe.kv_heads = 1;
    recipe.head_size = 64;
  }
  write_generated_model(recipe, path);
  return path;
}

// The shape "mtp" is a whole model, and the others are sidecars.
inline DraftingModel attach(const std::string& shape, const std::filesystem::path& target,
                            const std::filesystem::path& drafter) {
  return shape == "mtp" ? DraftingModel(drafter) : DraftingModel(target, drafter);
}

}  // namespace cairn
