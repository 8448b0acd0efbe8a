#pragma once

#include <string>

#include "fuzz/files/dice.h"

namespace cairn::fuzz {

// One change to a GGUF file: to its bytes, as a bad disk or download makes, or to its keys and
// tensors, which leaves it well-formed. The result may by chance be as sound as before.
std::string damage_model(std::string bytes, Dice& dice);

}  // namespace cairn::fuzz
