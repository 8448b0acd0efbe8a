#pragma once

#include <span>
#include <vector>

#include "chat/turns.h"

// In the Gemma form, calls, their results and the answer after them are all one turn of the model.
// Its templates lose or misplace whatever departs from that order.

namespace cairn {

// Ties each result to a call, makes one that has none a user's turn, ends a model's turn that stops
// at a result, and sets aside content that the template would move behind the results.
std::vector<ShownTurn> as_model_turns(std::vector<ShownTurn> turns, const TemplateTraits& traits);

// `text`, which renders `turns`, with the content that was set aside before each turn's calls.
MarkedText with_content_before_calls(MarkedText text, std::span<const ShownTurn> turns);

}  // namespace cairn
