#pragma once

#include <cstddef>
#include <span>

#include "cpu/reference_math.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn::reference {

// Runs `op` for the token at `position`, whose activations are `values`, on an F16 cache. Tokens
// pass one at a time, so it throws kUnsupported for Reach::kSpan.
void attend(const op::Attention& op, const Program& program, const CacheLayout& layout,
            const Step::Span& span, std::size_t position, std::span<Row> values);
void select_blocks(const op::SelectBlocks& op, const Program& program, const CacheLayout& layout,
                   const Step::Span& span, std::size_t position, std::span<Row> values);

}  // namespace cairn::reference
