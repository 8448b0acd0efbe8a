// Jinja's tests, as in `value is string`.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Value::Kind;

template <Kind... kKinds>
Value is_one_of(const Value& value, const Arguments&) {
  return Value::boolean((value.is(kKinds) || ...));
}

template <Operator kOperator>
Value compares(const Value& value, const Arguments& arguments) {
  return apply_operator(kOperator, value, arguments.required(0, "other"));
}

template <bool kTruth>
Value is_exactly(const Value& value, const Arguments&) {
  return Value::boolean(value.is(Kind::kBoolean) && value.truthy() == kTruth);
}

Value is_defined(const Value& value, const Arguments&) {
  return Value::boolean(!value.is_undefined());
}

Value leaves(const Value& value, const Value& divisor, int remainder) {
  return Value::boolean(
      equal(apply_operator(Operator::kModulo, value, divisor), Value::integer(remainder)));
}

template <int kRemainder>
Value has_parity(const Value& value, const Arguments&) {
  return leaves(value, Value::integer(2), kRemainder);
}

Value is_divisible(const Value& value, const Arguments& arguments) {
  return leaves(value, arguments.required(0, "num"), 0);
}

template <Casing kCasing, Casing kOpposite>
Value has_case(const Value& value, const Arguments&) {
  const Value text = to_string(value);
  return Value::boolean(equal(text, change_case(text.text(), kCasing)) &&
                        !equal(text, change_case(text.text(), kOpposite)));
}

Value is_same(const Value& value, const Arguments& arguments) {
  const Value other = arguments.required(0, "other");
  return Value::boolean(value.kind() == other.kind() && value.shares_contents_with(other) &&
                        equal(value, other));
}

// Python's Undefined has a length, items and a call operator, so it passes three surprising tests.
constexpr Builtin kTests[] = {
    {"defined", is_defined},
    {"string", is_one_of<Kind::kString>},
    {"none", is_one_of<Kind::kNone>},
    {"mapping", is_one_of<Kind::kDict>},
    {"iterable", is_one_of<Kind::kString, Kind::kList, Kind::kTuple, Kind::kDict, Kind::kView,
                           Kind::kGenerator, Kind::kLoop, Kind::kUndefined>},
    {"sequence",
     is_one_of<Kind::kString, Kind::kList, Kind::kTuple, Kind::kDict, Kind::kUndefined>},
    {"callable", is_one_of<Kind::kFunction, Kind::kLoop, Kind::kUndefined>},
    {"undefined", is_one_of<Kind::kUndefined>},
    {"boolean", is_one_of<Kind::kBoolean>},
    {"integer", is_one_of<Kind::kInteger>},
    {"float", is_one_of<Kind::kFloat>},
    {"number", is_one_of<Kind::kBoolean, Kind::kInteger, Kind::kFloat>},
    {"true", is_exactly<true>},
    {"false", is_exactly<false>},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"divisibleby", is_divisible},
    {"lower", has_case<Casing::kLower, Casing::kUpper>},
    {"upper", has_case<Casing::kUpper, Casing::kLower>},
    {"sameas", is_same},
    {"in", compares<Operator::kIn>},
    {"equalto", compares<Operator::kEqual>},
    {"eq", compares<Operator::kEqual>},
    {"==", compares<Operator::kEqual>},
    {"ne", compares<Operator::kNotEqual>},
    {"!=", compares<Operator::kNotEqual>},
    {"lessthan", compares<Operator::kLess>},
    {"lt", compares<Operator::kLess>},
    {"<", compares<Operator::kLess>},
    {"le", compares<Operator::kLessOrEqual>},
    {"<=", compares<Operator::kLessOrEqual>},
    {"greaterthan", compares<Operator::kGreater>},
    {"gt", compares<Operator::kGreater>},
    {">", compares<Operator::kGreater>},
    {"ge", compares<Operator::kGreaterOrEqual>},
    {">=", compares<Operator::kGreaterOrEqual>},
};

}  // namespace

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  spend(1);
  const Builtin* test = find_builtin(kTests, name);
  if (test == nullptr) {
    reject("there is no test named {:?}", name.substr(0, 100));
  }
  return test->call(value, arguments).truthy();
}

}  // namespace cairn::jinja
