#include "chat/output/call_grammar.h"

#include "base/error.h"

namespace cairn {

CallGrammar call_grammar(const OutputFormat& format, const ToolChoice& choice) {
  using Kind = ToolChoice::Kind;
  if (choice.kind == Kind::kNone ||
      (choice.kind == Kind::kAuto && (format.parallel_calls || format.tools.empty()))) {
    return {};
  }
  fail(ErrorCode::kUnsupported, "calls cannot be forced or limited to one");
}

}  // namespace cairn
