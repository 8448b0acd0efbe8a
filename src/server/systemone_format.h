#pragma once

#include <span>
#include <string>
#include <vector>

#include "chat/decisions/decision.h"
#include "server/json_fields.h"

namespace cairn {

// The `questions` of a System One request, and the `answers` to them. It borrows the request.
class SystemOneQuestions {
 public:
  static constexpr std::size_t kMostQuestions = 256;

  // Throws kInvalidArgument or kUnsupported, naming the question and its field.
  explicit SystemOneQuestions(const JsonFields& request);

  std::span<const Question> questions() const { return questions_; }
  // `decisions` has one entry for each question.
  Json answers(std::span<const Decision> decisions) const;

 private:
  const Json* asked_;
  std::vector<Question> questions_;
};

// Throws kInvalidArgument, or kUnsupported for a request with images.
Content read_systemone_state(const Json& request);

}  // namespace cairn
