#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "weights/convert/model_config.h"
#include "weights/convert/safetensors.h"
#include "weights/gguf_writer.h"

namespace cairn {

// A reordering of rows or columns. From `first` on, each run that the source holds as
// [outer][inner][unit] becomes [inner][outer][unit]. The default changes nothing.
struct Transposition {
  std::size_t outer = 1;
  std::size_t inner = 1;
  std::size_t unit = 1;
  std::size_t first = 0;

  bool changes_order() const { return outer > 1 && inner > 1; }
  // The source index that lands at `index`.
  std::size_t source_of(std::size_t index) const;
};

enum class ValueChange { kNone, kAddOne, kNegatedExp };

// How one GGUF tensor is made from a checkpoint's.
struct TensorMapping {
  TensorPlan plan;  // Its type is yet to be chosen. A vector is one row.
  std::string source_name;
  const StoredTensor* source = nullptr;  // It has a type, and as many values as the plan.
  Transposition rows;
  Transposition columns;
  ValueChange change = ValueChange::kNone;
};

// The model's tensors in layer order. Throws kBadModel when one is absent or misshapen, and
// kUnsupported when the checkpoint holds one that would be lost.
std::vector<TensorMapping> map_tensors(const ModelConfig& config, const Safetensors& checkpoint);

}  // namespace cairn
