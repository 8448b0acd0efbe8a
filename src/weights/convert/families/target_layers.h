#pragma once

#include <cstddef>

#include "weights/convert/config_reader.h"

namespace cairn {

// Whether a drafter's config.json names the target's layers by what enters them or what leaves.
enum class LayerIds { kInputs, kOutputs };

// Records `ids` as GGUF has them, by what enters a layer, and returns their number.
std::size_t record_target_layers(ConfigReader& reader, const JsonValue& ids, LayerIds meaning);

}  // namespace cairn
