#pragma once

#include <cstddef>
#include <vector>

#include "chat/decisions/question.h"

namespace cairn {

// For each place in a prompt's list, the index of the option that stands there.
using OptionOrder = std::vector<std::size_t>;

// Up to `count` distinct orders, the same on every machine: as given, reversed, then shuffled.
std::vector<OptionOrder> option_orders(const Question& question, std::size_t count);

}  // namespace cairn
