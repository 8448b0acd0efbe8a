#include "text/jinja/interpreter.h"

#include <algorithm>
#include <utility>

#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/members.h"
#include "text/jinja/printing.h"

namespace cairn::jinja {
namespace {

struct Scope {
  Dict variables;
  std::shared_ptr<Scope> parent;
};
using ScopeRef = std::shared_ptr<Scope>;

ScopeRef scope_inside(const ScopeRef& parent) {
  spend(2);
  auto scope = std::make_shared<Scope>();
  scope->parent = parent;
  return scope;
}

Value look_up(const Value& name, const Scope* scope) {
  for (; scope != nullptr; scope = scope->parent.get()) {
    if (const Value* value = scope->variables.find(name)) {
      return *value;
    }
    spend(1);
  }
  return Value::undefined(name);
}

void assign(const Expression& target, const Value& value, Scope& scope) {
  spend(1);
  if (target.kind == Expression::Kind::kVariable) {
    scope.variables.set(target.value, value);
  } else if (target.kind == Expression::Kind::kAttribute) {
    look_up(target.operands[0].value, &scope).namespace_entries().set(target.value, value);
  } else {
    const Value parts = iterate(value);
    if (parts.items().size() != target.operands.size()) {
      reject("cannot unpack {} values into {} names", parts.items().size(), target.operands.size());
    }
    for (std::size_t index = 0; index < target.operands.size(); ++index) {
      assign(target.operands[index], parts.items()[index], scope);
    }
  }
}

enum class Flow { kNext, kBreak, kContinue };

class Interpreter {
 public:
  explicit Interpreter(int& line) : line_(line) {}

  MarkedText run(const Block& program, const Dict& variables) {
    const ScopeRef scope = scope_inside(nullptr);
    define_globals(scope->variables);
    scope->variables.set(Value::plain("namespace"),
                         Value::function([this](const Arguments& arguments) {
                           Dict& entries = retain(scope_inside(nullptr))->variables;
                           fill_dict(entries, arguments);
                           return Value::name_space(entries);
                         }));
    for (const auto& [name, value] : variables) {
      scope->variables.set(name, value);
    }
    TextBuilder out;
    execute(program, scope, out);
    return out.finish().text();
  }

 private:
  // Namespaces and the scopes of macros may refer to themselves, so values only borrow them.
  const ScopeRef& retain(const ScopeRef& scope) { return retained_.emplace_back(scope); }

  Flow execute(const Block& block, const ScopeRef& scope, TextBuilder& out) {
    const Descent descent;
    for (const Statement& statement : block) {
      line_ = statement.line;
      spend(1);
      if (const Flow flow = execute(statement, scope, out); flow != Flow::kNext) {
        return flow;
      }
    }
    return Flow::kNext;
  }

  Flow execute(const Statement& statement, const ScopeRef& scope, TextBuilder& out) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::kOutput:
        out.append(to_string(evaluate(statement.value, scope)).text());
        break;
      case Kind::kIf:
        for (const Statement& branch : statement.body) {
          if (evaluate(branch.condition, scope).truthy()) {
            return execute(branch.body, scope, out);
          }
        }
        return execute(statement.otherwise, scope, out);
      case Kind::kFor:
        return execute_loop(statement, scope, out);
      case Kind::kSet:
        assign(statement.target, evaluate(statement.value, scope), *scope);
        break;
      case Kind::kBlock:
        return execute_captured(statement, scope, out);
      case Kind::kWith: {
        const ScopeRef inner = scope_inside(scope);
        assign(statement.target, evaluate(statement.value, scope), *inner);
        return execute(statement.body, inner, out);
      }
      case Kind::kMacro:
        assign(statement.target, make_macro(statement, scope), *scope);
        break;
      case Kind::kCallBlock:
        execute_call(statement, scope, out);
        break;
      case Kind::kBreak:
        return Flow::kBreak;
      case Kind::kContinue:
        return Flow::kContinue;
      case Kind::kBranch:
        ensure(false, "a branch runs only through its if");
    }
    return Flow::kNext;
  }

  Flow execute_loop(const Statement& statement, const ScopeRef& scope, TextBuilder& out) {
    const auto scope_for = [&](const Value& item) {
      ScopeRef inner = scope_inside(scope);
      assign(statement.target, item, *inner);
      return inner;
    };
    Loop::Filter filter;
    if (statement.condition.kind != Expression::Kind::kAbsent) {
      filter = [&](const Value& item) {
        return evaluate(statement.condition, scope_for(item)).truthy();
      };
    }
    const auto loop =
        std::make_shared<Loop>(iterate(evaluate(statement.value, scope)), std::move(filter));
    const Value loop_value = Value::loop(loop);
    while (loop->advance()) {
      line_ = statement.line;
      const Value item = loop->item();
      const ScopeRef inner = scope_for(item);
      inner->variables.set(loop_name_, loop_value);
      const std::size_t begin = out.size();
      const Flow flow = execute(statement.body, inner, out);
      if (item.is(Value::Kind::kDict) && item.entries().frame) {
        out.attribute(begin, *item.entries().frame);
      }
      if (flow == Flow::kBreak) {
        break;
      }
    }
    loop->close();
    return loop->visited() > 0 ? Flow::kNext
                               : execute(statement.otherwise, scope_inside(scope), out);
  }

  Flow execute_captured(const Statement& statement, const ScopeRef& scope, TextBuilder& out) {
    TextBuilder text;
    const ScopeRef inner = scope_inside(scope);
    if (const Flow flow = execute(statement.body, inner, text); flow != Flow::kNext) {
      return flow;
    }
    captured_ = text.finish();
    const Value result = evaluate(statement.value, inner);
    if (statement.target.kind == Expression::Kind::kAbsent) {
      out.append(to_string(result).text());
    } else {
      assign(statement.target, result, *scope);
    }
    return Flow::kNext;
  }

  void execute_call(const Statement& statement, const ScopeRef& scope, TextBuilder& out) {
    const Value macro = evaluate(statement.value.operands[0], scope);
    Arguments arguments = evaluate_arguments(statement.value, scope);
    arguments.named.emplace_back(Value::plain("caller"), make_macro(statement, scope));
    out.append(to_string(macro.call(arguments)).text());
  }

  Value make_macro(const Statement& definition, const ScopeRef& scope) {
    retain(scope);
    return Value::function(
        [this, &definition, home = std::weak_ptr(scope)](const Arguments& arguments) {
          const int calling_line = line_;
          const ScopeRef inner = scope_inside(home.lock());
          bind_parameters(definition, arguments, inner);
          TextBuilder out;
          execute(definition.body, inner, out);
          line_ = calling_line;
          return out.finish();
        });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, const ScopeRef& scope) {
    const std::size_t count = macro.parameters.size();
    for (std::size_t index = 0; index < count; ++index) {
      const Expression& parameter = macro.parameters[index];
      const Value* given = arguments.find(index, parameter.value.str());
      scope->variables.set(parameter.value,
                           given != nullptr ? *given : evaluate(parameter.operands[0], scope));
    }
    auto extra_named = std::make_shared<Dict>();
    for (const auto& [name, value] : arguments.named) {
      if (name.str() == "caller") {
        scope->variables.set(name, value);
      } else if (scope->variables.find(name) == nullptr) {
        extra_named->set(name, value);
      }
    }
    const auto used = static_cast<std::ptrdiff_t>(std::min(count, arguments.positional.size()));
    List extra(arguments.positional.begin() + used, arguments.positional.end());
    if (macro.takes_extra_arguments) {
      define_unless_set(*scope, "varargs", Value::list(std::move(extra), Value::Kind::kTuple));
      define_unless_set(*scope, "kwargs", Value::dict(std::move(extra_named)));
    } else if (!extra.empty() || extra_named->size() != 0) {
      reject("a macro got an argument that it does not take");
    }
  }

  static void define_unless_set(Scope& scope, std::string_view name, Value value) {
    if (const Value key = Value::plain(name); scope.variables.find(key) == nullptr) {
      scope.variables.set(key, std::move(value));
    }
  }

  Value evaluate(const Expression& expression, const ScopeRef& scope) {
    const int outer_line = std::exchange(line_, expression.line);
    const Descent descent;
    spend(1);
    Value value = compute(expression, scope);
    line_ = outer_line;
    return value;
  }

  Value compute(const Expression& expression, const ScopeRef& scope) {
    using Kind = Expression::Kind;
    const auto operand = [&](std::size_t index) {
      return evaluate(expression.operands[index], scope);
    };
    switch (expression.kind) {
      case Kind::kAbsent:
      case Kind::kLiteral:
        return expression.value;
      case Kind::kCaptured:
        return captured_;
      case Kind::kVariable:
        return look_up(expression.value, scope.get());
      case Kind::kList:
      case Kind::kTuple:
      case Kind::kDict:
      case Kind::kItem:
      case Kind::kSlice:
        return combine(expression, scope);
      default:
        break;
    }
    // Every other kind starts by evaluating its first operand.
    Value first = operand(0);
    switch (expression.kind) {
      case Kind::kAttribute:
        return get_attribute(first, expression.value);
      case Kind::kCall:
        return first.call(evaluate_arguments(expression, scope));
      case Kind::kFilter:
        return apply_filter(expression.value.str(), first, evaluate_arguments(expression, scope));
      case Kind::kTest:
        return Value::boolean(
            apply_test(expression.value.str(), first, evaluate_arguments(expression, scope)));
      case Kind::kNot:
        return Value::boolean(!first.truthy());
      case Kind::kNegate:
        return negate(first);
      case Kind::kAnd:
        return first.truthy() ? operand(1) : first;
      case Kind::kOr:
        return first.truthy() ? first : operand(1);
      case Kind::kBinary:
        return apply_operator(expression.op, first, operand(1));
      case Kind::kConditional:
        return operand(first.truthy() ? 1 : 2);
      case Kind::kChain:
        for (std::size_t link = 1; link < expression.operands.size(); ++link) {
          Value right = operand(link);
          if (!apply_operator(expression.operands[link].op, first, right).truthy()) {
            return Value::boolean(false);
          }
          first = std::move(right);
        }
        return Value::boolean(true);
      default:
        return first;
    }
  }

  // The kinds that evaluate all their operands in order.
  Value combine(const Expression& expression, const ScopeRef& scope) {
    using Kind = Expression::Kind;
    List values;
    values.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands) {
      values.push_back(evaluate(operand, scope));
    }
    if (expression.kind == Kind::kItem) {
      return get_item(values[0], values[1]);
    }
    if (expression.kind == Kind::kSlice) {
      return slice(values[0], values[1], values[2], values[3]);
    }
    if (expression.kind != Kind::kDict) {
      return Value::list(std::move(values),
                         expression.kind == Kind::kList ? Value::Kind::kList : Value::Kind::kTuple);
    }
    auto dict = std::make_shared<Dict>();
    for (std::size_t index = 0; index < values.size(); index += 2) {
      dict->set(values[index], values[index + 1]);
    }
    return Value::dict(std::move(dict));
  }

  // The operands after the first.
  Arguments evaluate_arguments(const Expression& call, const ScopeRef& scope) {
    Arguments arguments;
    for (const Expression& argument : std::span(call.operands).subspan(1)) {
      if (argument.kind == Expression::Kind::kKeyword) {
        arguments.named.emplace_back(argument.value, evaluate(argument, scope));
      } else {
        arguments.positional.push_back(evaluate(argument, scope));
      }
    }
    return arguments;
  }

  int& line_;
  Value loop_name_ = Value::plain("loop");
  Value captured_;
  MeteredVector<ScopeRef> retained_;
};

}  // namespace

MarkedText interpret(const Block& program, const Dict& variables, int& line) {
  return Interpreter(line).run(program, variables);
}

}  // namespace cairn::jinja
