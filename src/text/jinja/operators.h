#pragma once

#include <cstddef>

#include "text/jinja/value.h"

// Python's operators and its sequence protocol.
namespace cairn::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value apply_operator(Operator op, const Value& left, const Value& right);
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);
Value negate(const Value& number);
// Python's int() of a number.
Value truncate(const Value& number);

std::size_t length_of(const Value& value);
// What a loop over `value` visits, as a value that has items.
Value iterate(const Value& value);
// The (key, value) tuples.
List item_pairs(const Dict& dict);
// `items` in the stable order of their `keys`.
List sorted_by(const List& items, const List& keys, bool reverse);

// Undefined when a string, list or tuple has no such position.
Value element_at(const Value& sequence, Integer index);
// The bounds and the step are integers or none.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

}  // namespace cairn::jinja
