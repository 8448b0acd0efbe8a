#include "program/backend.h"

#include "base/error.h"

namespace cairn {

StepLogits Backend::run(Step step) {
  const std::size_t vocabulary_size = program().vocabulary_size;
  for (const Token token : step.tokens()) {
    if (token < 0 || static_cast<std::size_t>(token) >= vocabulary_size) {
      fail(ErrorCode::kInvalidArgument, "token {} is outside the vocabulary; ids run from 0 to {}",
           token, vocabulary_size - 1);
    }
  }
  if (step.tokens().empty()) {
    return {{}, vocabulary_size};
  }
  const std::span<const float> logits = execute(step);
  step.commit();
  return {logits, vocabulary_size};
}

}  // namespace cairn
