#pragma once

#include <functional>
#include <span>
#include <vector>

#include "chat/decisions/decision.h"

namespace cairn {

// Answers `questions` a few at a time. Each turn joins the end of the engine's queue, so other
// requests wait for two turns at most, and not for every question. Throws a Refusal once
// `is_abandoned`, and what PendingDecisions does.
std::vector<Decision> decide_in_turns(Engine& engine, std::span<const EncodedQuestion> questions,
                                      ScoringOptions options,
                                      const std::function<bool()>& is_abandoned);

}  // namespace cairn
