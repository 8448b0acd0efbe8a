#pragma once

#include <span>

#include "base/token.h"
#include "cpu/workspace.h"
#include "program/ops.h"

namespace cairn {

// The ops that need no matrix and no other row.
void run_row_op(const op::RmsNorm& op, Workspace& space);
void run_row_op(const op::Add& op, Workspace& space);
void run_row_op(const op::Copy& op, Workspace& space);
void run_row_op(const op::Gate& op, Workspace& space);
// Unless `wanted` is empty, it may leave out the other channels.
void run_row_op(const op::SoftCap& op, Workspace& space, std::span<const Token> wanted);

}  // namespace cairn
