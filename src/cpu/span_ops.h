#pragma once

#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/ops.h"

namespace cairn {

// The drafters' small ops, in which a row depends on its sequence's other rows.
void run_span_op(const op::Delay& op, const Step& step, const Workspace& space);
void run_span_op(const op::Recall& op, const Step& step, const Workspace& space);
void run_span_op(const op::SpanConvolution& op, const Step& step, const Workspace& space);

// Keeps the last accepted draft's input.
void replay_delay(const op::Delay& op, const Step& step, const Workspace& space);

}  // namespace cairn
