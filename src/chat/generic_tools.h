#pragma once

#include <span>
#include <vector>

#include "chat/turns.h"

// Tool use spelled out in plain turns, for templates that have none that Cairn can parse.

namespace cairn {

MarkedText generic_instructions(std::span<const ToolDefinition> tools);

// Writes calls into the assistant's content, and makes each run of results one user's turn.
std::vector<ShownTurn> with_generic_calls(std::vector<ShownTurn> turns);

}  // namespace cairn
