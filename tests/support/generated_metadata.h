#pragma once

#include "support/generated_model.h"
#include "weights/metadata.h"

namespace cairn {

inline constexpr std::size_t kConvolutionTaps = 4;

// The settings and vocabulary of a generated model, as llama.cpp names them.
Metadata generated_metadata(const ModelRecipe& recipe);

}  // namespace cairn
