#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/drafters/attached_drafter.h"
#include "program/backend.h"

namespace cairn {

struct DraftTrace {
  std::vector<Token> tokens;
  std::vector<std::vector<float>> logits;  // Every row that the drafter's first side returned.
};

// A model with a drafter attached, on the CPU.
struct DraftingModel {
  // With no sidecar, the drafter is the model's own head.
  explicit DraftingModel(const std::filesystem::path& model,
                         const std::optional<std::filesystem::path>& sidecar_path = {});

  // What the drafter proposes after `tokens`, read in one step from nothing.
  DraftTrace draft(std::span<const Token> tokens, std::size_t most, double least_probability = 0,
                   const CacheSettings& cache = {}) const;

  ModelFile file;
  std::unique_ptr<ModelFile> sidecar;
  Program program;
  AttachedDrafter attached;
  std::unique_ptr<Backend> backend;
};

}  // namespace cairn
