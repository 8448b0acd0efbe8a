#include "program/backend.h"

#include <algorithm>

#include "base/error.h"

namespace cairn {

StepLogits Backend::run(Step step) {
  const StepLogits logits = verify(step);
  settle(std::move(step));
  return logits;
}

StepLogits Backend::verify(const Step& step) {
  const std::size_t vocabulary_size = program().vocabulary_size;
  for (const Token token : step.tokens()) {
    if (token < 0 || static_cast<std::size_t>(token) >= vocabulary_size) {
      fail(ErrorCode::kInvalidArgument, "token {} is outside the vocabulary; ids run from 0 to {}",
           token, vocabulary_size - 1);
    }
  }
  if (step.tokens().empty()) {
    return {{}, program().logit_count()};
  }
  const std::span<const float> logits = execute(step);
  return {logits, program().logit_count(), features()};
}

void Backend::settle(Step step) {
  if (std::ranges::any_of(step.spans(), [](const auto& span) { return span.replay().rows > 0; })) {
    replay(step);
  }
  step.commit();
}

}  // namespace cairn
