#pragma once

#include <cstddef>

#include "models/model_reader.h"
#include "models/registry.h"
#include "program/ops.h"

namespace cairn {

struct RopeSettings {
  Rope rope;
  std::size_t context = 0;  // The positions that the model can tell apart with this scaling.
};

// The model's rotation, with its linear, YaRN or Llama 3 scaling folded into the frequencies.
RopeSettings read_rope(ModelReader& reader, Rope::Pairing pairing, std::size_t head_size,
                       const RopeOverrides& overrides);

// That of window layers, which see too few positions to need scaling.
Rope read_window_rope(const ModelReader& reader, Rope::Pairing pairing, std::size_t head_size);

}  // namespace cairn
