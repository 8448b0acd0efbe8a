#pragma once

#include "fuzz/files/dice.h"
#include "weights/metadata.h"

namespace cairn::fuzz {

// Adds, removes or changes one key. What is left can be written as a well-formed GGUF file.
void damage_metadata(Metadata& metadata, Dice& dice);

}  // namespace cairn::fuzz
