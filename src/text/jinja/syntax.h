#pragma once

#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace cairn::jinja {

struct Expression {
  // Each comment lists the operands. "Named" kinds keep a name in `value`.
  enum class Kind {
    kAbsent,       // Undefined.
    kLiteral,      // `value` itself.
    kCaptured,     // The text of the set or filter block that holds this expression.
    kVariable,     // Named.
    kList,         // Items.
    kTuple,        // Items.
    kDict,         // Key, value, key, value...
    kAttribute,    // Named: object.
    kItem,         // Object, key.
    kSlice,        // Object, start, stop, step.
    kCall,         // Function, arguments.
    kFilter,       // Named: subject, arguments.
    kTest,         // Named: subject, arguments.
    kKeyword,      // Named: the argument, or a macro parameter's default.
    kNot,          // One.
    kNegate,       // One.
    kAnd,          // Two.
    kOr,           // Two.
    kBinary,       // Two, for `op`.
    kChain,        // The first value, then a kLink for each comparison.
    kLink,         // The right side of `op`.
    kConditional,  // Condition, value, alternative.
  };

  Kind kind = Kind::kAbsent;
  int line = 0;
  int height = 0;
  Operator op = Operator::kAdd;
  Value value = {};
  std::vector<Expression> operands = {};
};

struct Statement {
  enum class Kind {
    kOutput,     // Writes `value`.
    kIf,         // Runs the first branch in `body` whose `condition` holds, or `otherwise`.
    kBranch,     // Only inside kIf.
    kFor,        // `target` in `value` if `condition`: `body`, else `otherwise`.
    kSet,        // `target` = `value`.
    kBlock,      // Captures `body`, then sets `target` to `value`, or writes `value`.
    kWith,       // Runs `body` in a scope where `target` = `value`.
    kMacro,      // Defines `target`, with `parameters` and `body`.
    kCallBlock,  // Writes the call `value`, passing `parameters` and `body` as its caller.
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kOutput;
  int line = 0;
  Expression target = {};
  Expression value = {};
  Expression condition = {};
  std::vector<Expression> parameters = {};  // Each is a kKeyword.
  bool takes_extra_arguments = false;       // The body mentions varargs or kwargs.
  std::vector<Statement> body = {};
  std::vector<Statement> otherwise = {};
};

using Block = std::vector<Statement>;

}  // namespace cairn::jinja
