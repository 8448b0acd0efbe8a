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

// The file's context length, up to a limit far beyond any model's.
std::size_t read_trained_context(const ModelReader& reader);

// Throws kBadModel unless `channels` are whole pairs within a head.
void check_rope_fits(const ModelReader& reader, std::size_t channels, std::size_t head_size);

// The model's rotation, with its linear, YaRN or Llama 3 scaling folded into the frequencies.
RopeSettings read_rope(ModelReader& reader, Rope::Pairing pairing, std::size_t head_size,
                       const RopeOverrides& overrides);

// That of window layers, which see too few positions to need scaling.
Rope read_window_rope(const ModelReader& reader, Rope::Pairing pairing, std::size_t head_size);

}  // namespace cairn
