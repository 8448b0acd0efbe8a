#pragma once

#include <cstddef>
#include <optional>

#include "program/program.h"
#include "weights/model_file.h"

namespace cairn {

enum class RopeScaling { kNone, kLinear, kYarn };

// llama.cpp's RoPE flags. What is unset comes from the model file.
struct RopeOverrides {
  std::optional<RopeScaling> scaling;           // --rope-scaling
  std::optional<double> base;                   // --rope-freq-base
  std::optional<double> factor;                 // --rope-scale, or 1 / --rope-freq-scale
  std::optional<std::size_t> original_context;  // --yarn-orig-ctx
};

// Records the file's architecture, checking every size and tensor. Throws kBadModel or
// kUnsupported.
Program load_program(const ModelFile& file, const RopeOverrides& rope = {});

}  // namespace cairn
