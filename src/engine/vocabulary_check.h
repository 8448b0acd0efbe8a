#pragma once

#include "program/program.h"
#include "text/tokenizer.h"

namespace cairn {

// Tokens index rows of logits, so whatever runs a model on text calls this first. Throws kBadModel
// if the two differ in size.
void check_vocabulary(const Tokenizer& tokenizer, const Program& program);

}  // namespace cairn
