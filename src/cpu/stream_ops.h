#pragma once

#include "cpu/workspace.h"
#include "program/stream_ops.h"

namespace cairn {

void run_stream_op(const op::NormStreams& op, Workspace& space);
void run_stream_op(const op::SumStreams& op, Workspace& space);
void run_stream_op(const op::SpreadStreams& op, Workspace& space);
void run_stream_op(const op::MatchStreams& op, Workspace& space);

}  // namespace cairn
