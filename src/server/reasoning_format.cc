#include "server/reasoning_format.h"

#include <string>

#include "base/ascii.h"
#include "base/error.h"

namespace cairn {

ReasoningFormat reasoning_format_named(std::string_view name) {
  const std::string word = lower_case(name);
  if (word == "auto" || word == "deepseek") {
    return ReasoningFormat::kSeparate;
  }
  if (word == "none") {
    return ReasoningFormat::kInline;
  }
  if (word == "deepseek-legacy") {
    return ReasoningFormat::kBoth;
  }
  fail(ErrorCode::kInvalidArgument, "expected auto, deepseek, deepseek-legacy or none, got {:.40?}",
       name);
}

}  // namespace cairn
