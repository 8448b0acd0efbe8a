#pragma once

#include <span>
#include <vector>

#include "chat/decisions/decision.h"
#include "cli/decide/batch.h"
#include "cli/decide/options.h"

namespace cairn {

// What docs/decide.md lists for each row of a batch, but for the fields that ResultFile adds.
// `seconds` is the batch's share of the run's time.
std::vector<Json> result_fields(const DecideOptions& options, const Json& model, const Batch& batch,
                                std::span<const Decision> decisions, double seconds);

}  // namespace cairn
