#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "models/drafters/attached_drafter.h"
#include "models/registry.h"
#include "support/generated_drafter.h"
#include "support/generated_model.h"

namespace cairn {

// The smallest generated model whose heads KVarN can store, since each fault runs it again.
struct NarrowModel {
  // `has_head` gives a hybrid model its own MTP drafter.
  NarrowModel(const std::string& architecture, bool has_head)
      : file(write(architecture, has_head)), program(load_program(file)) {
    if (has_head) {
      head = attach_drafter(program, file, {}, DrafterKind::kMtp, nullptr);
    }
  }

  TemporaryFolder folder;
  ModelFile file;
  Program program;
  std::optional<AttachedDrafter> head;

 private:
  std::filesystem::path write(const std::string& architecture, bool has_head) const {
    ModelRecipe recipe = tiny_recipe(architecture);
    recipe.layers = recipe.is_hybrid() ? 2 : 1;
    recipe.width = recipe.ffn_width = 32;
    recipe.heads = recipe.kv_heads = 1;
    recipe.head_size = 64;
    recipe.delta_key_heads = recipe.delta_value_heads = 1;
    const std::filesystem::path path = folder / "model.gguf";
    write_generated_model(recipe, path);
    return has_head ? generated_drafter("mtp", ModelFile(path)).write(folder / "whole.gguf") : path;
  }
};

}  // namespace cairn
