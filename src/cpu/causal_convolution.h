#pragma once

#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/ops.h"

namespace cairn {

void run_convolution(const op::CausalConvolution& op, const Step& step, const Workspace& space);
// Moves the histories on by the accepted drafts, whose inputs are back in place.
void replay_convolution(const op::CausalConvolution& op, const Step& step, const Workspace& space);

}  // namespace cairn
