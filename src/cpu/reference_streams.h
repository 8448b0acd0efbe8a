#pragma once

#include <span>

#include "cpu/reference_math.h"
#include "program/stream_ops.h"

// Each runs for one token, whose activations are `values`.
namespace cairn::reference {

void run_stream_op(const op::NormStreams& op, std::span<Row> values);
void run_stream_op(const op::SumStreams& op, std::span<Row> values);
void run_stream_op(const op::SpreadStreams& op, std::span<Row> values);
void run_stream_op(const op::MatchStreams& op, std::span<Row> values);

}  // namespace cairn::reference
