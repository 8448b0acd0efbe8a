#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Value::Kind;

constexpr std::size_t kTreeNodeBytes = 64;

Value multiply_integers(Integer left, Integer right) {
  Integer product = 0;
  if (__builtin_mul_overflow(left, right, &product)) {
    reject("an integer needs more than 64 bits");
  }
  return Value::integer(product);
}

Value integer_arithmetic(Operator op, Integer left, Integer right) {
  if (op == Operator::kAdd || op == Operator::kSubtract) {
    return Value::integer(op == Operator::kAdd ? left + right : left - right);
  }
  if (op == Operator::kMultiply) {
    return multiply_integers(left, right);
  }
  if (op == Operator::kPower) {
    Value power = Value::integer(1);
    for (; right > 0; --right) {
      spend(1);
      power = multiply_integers(power.as_integer(), left);
    }
    return power;
  }
  // Python rounds quotients down, not towards zero.
  const bool round_down = left % right != 0 && (left < 0) != (right < 0);
  const Integer quotient = left / right - (round_down ? 1 : 0);
  return Value::integer(op == Operator::kFloorDivide ? quotient : left - quotient * right);
}

double real_arithmetic(Operator op, double left, double right) {
  switch (op) {
    case Operator::kAdd:
      return left + right;
    case Operator::kSubtract:
      return left - right;
    case Operator::kMultiply:
      return left * right;
    case Operator::kDivide:
      return left / right;
    case Operator::kPower:
      return std::pow(left, right);
    default:
      break;
  }
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) {
    remainder += right;
  }
  return op == Operator::kModulo ? std::copysign(remainder, right)
                                 : std::round((left - remainder) / right);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double left_real = left.as_real();
  const double right_real = right.as_real();
  const bool divides =
      op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && right_real == 0) {
    reject("division by zero");
  }
  const bool fractional = op == Operator::kDivide || (op == Operator::kPower && right_real < 0);
  if (left.is_integral() && right.is_integral() && !fractional) {
    return integer_arithmetic(op, left.as_integer(), right.as_integer());
  }
  return Value::real(real_arithmetic(op, left_real, right_real));
}

Value concatenate(const Value& left, const Value& right) {
  TextBuilder result;
  result.append(left.text());
  result.append(right.text());
  return result.finish();
}

Value add(const Value& left, const Value& right) {
  if (left.is_markup() || right.is_markup()) {
    return concatenate(escape_html(left), escape_html(right)).with_markup(true);
  }
  if (left.is_string() || right.is_string()) {
    return concatenate(left, right);
  }
  if (!left.is_sequence()) {
    return arithmetic(Operator::kAdd, left, right);
  }
  if (right.kind() != left.kind()) {
    right.reject_as(left.type_name());
  }
  List items;
  items.reserve(left.items().size() + right.items().size());
  items.insert(items.end(), left.items().begin(), left.items().end());
  items.insert(items.end(), right.items().begin(), right.items().end());
  return Value::list(std::move(items), left.kind());
}

Value repeat(const Value& sequence, Integer times) {
  times = sequence.truthy() ? times : 0;
  if (sequence.is_string()) {
    TextBuilder result;
    for (; times > 0; --times) {
      result.append(sequence.text());
    }
    return result.finish();
  }
  List items;
  for (; times > 0; --times) {
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return Value::list(std::move(items), sequence.kind());
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_string() || left.is_sequence()) {
    return repeat(left, right.as_integer());
  }
  if (right.is_string() || right.is_sequence()) {
    return repeat(right, left.as_integer());
  }
  return arithmetic(Operator::kMultiply, left, right);
}

bool contains(const Value& container, const Value& part) {
  if (container.is_string()) {
    return find_text(container.str(), part.str()) != kNotFound;
  }
  if (container.is(Kind::kDict)) {
    return container.entries().find(part) != nullptr;
  }
  const Value all = iterate(container);
  return std::ranges::any_of(all.items(), [&](const Value& item) { return equal(item, part); });
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

Value apply_operator(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kAdd:
      return add(left, right);
    case Operator::kMultiply:
      return multiply(left, right);
    case Operator::kModulo:
      return left.is_string() ? format_percent(left.text(), right) : arithmetic(op, left, right);
    case Operator::kConcatenate:
      return concatenate(to_string(left), to_string(right));
    case Operator::kEqual:
      return Value::boolean(equal(left, right));
    case Operator::kNotEqual:
      return Value::boolean(!equal(left, right));
    case Operator::kLess:
      return Value::boolean(less(left, right));
    case Operator::kLessOrEqual:
      return Value::boolean(less(left, right) || equal(left, right));
    case Operator::kGreater:
      return apply_operator(Operator::kLess, right, left);
    case Operator::kGreaterOrEqual:
      return apply_operator(Operator::kLessOrEqual, right, left);
    case Operator::kIn:
      return Value::boolean(contains(right, left));
    case Operator::kNotIn:
      return Value::boolean(!contains(right, left));
    default:
      return arithmetic(op, left, right);
  }
}

bool equal(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) {
    return left.as_integer() == right.as_integer();
  }
  if (left.is_number() && right.is_number()) {
    return left.as_real() == right.as_real();
  }
  if (left.kind() != right.kind()) {
    return false;
  }
  if (left.is_string()) {
    spend(std::min(left.str().size(), right.str().size()) / 64);
    return left.str() == right.str();
  }
  if (left.has_items()) {
    return std::ranges::equal(left.items(), right.items(), equal);
  }
  if (left.is(Kind::kDict)) {
    return equal_dicts(left.entries(), right.entries());
  }
  return left.is_undefined() || left.shares_contents_with(right);
}

bool less(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) {
    return left.as_integer() < right.as_integer();
  }
  if (left.is_string()) {
    spend(std::min(left.str().size(), right.str().size()) / 64);
    return left.str() < right.str();
  }
  if (!left.is_sequence() || right.kind() != left.kind()) {
    return left.as_real() < right.as_real();
  }
  const auto [ours, theirs] = std::ranges::mismatch(left.items(), right.items(), equal);
  return theirs != right.items().end() && (ours == left.items().end() || less(*ours, *theirs));
}

Value negate(const Value& number) {
  return number.is_integral() ? Value::integer(-number.as_integer())
                              : Value::real(-number.as_real());
}

Value truncate(const Value& number) {
  if (number.is_integral()) {
    return Value::integer(number.as_integer());
  }
  if (!(std::abs(number.as_real()) < 0x1p64)) {
    reject("an integer needs more than 64 bits");
  }
  return Value::integer(static_cast<Integer>(number.as_real()));
}

std::size_t length_of(const Value& value) {
  if (value.is_string()) {
    return count_characters(value.str());
  }
  if (value.is(Kind::kDict)) {
    return value.entries().size();
  }
  if (value.is(Kind::kGenerator) || (!value.has_items() && !value.is_undefined())) {
    value.reject_as("something with a length");
  }
  return value.is_undefined() ? 0 : value.items().size();
}

Value iterate(const Value& value) {
  if (value.has_items()) {
    return value;
  }
  List items;
  if (value.is_string()) {
    for (std::size_t at = 0; at < value.str().size(); at += items.back().str().size()) {
      items.push_back(substring(value.text(), at, at + character_at(value.str(), at).size));
    }
  } else if (value.is(Kind::kDict)) {
    for (const auto& [key, item] : value.entries()) {
      items.push_back(key);
    }
  } else if (!value.is_undefined()) {
    value.reject_as("something to loop over");
  }
  return Value::list(std::move(items));
}

List item_pairs(const Dict& dict) {
  List pairs;
  pairs.reserve(dict.size());
  for (const auto& [key, item] : dict) {
    pairs.push_back(Value::list({key, item}, Kind::kTuple));
  }
  return pairs;
}

List sorted_by(const List& items, const List& keys, bool reverse) {
  // A tree stays in bounds even when NaN makes the order inconsistent, as std::sort need not.
  const auto before = [reverse](const Value* first, const Value* second) {
    return reverse ? less(*second, *first) : less(*first, *second);
  };
  Reservation tree_memory;
  tree_memory.resize(items.size() * kTreeNodeBytes);
  std::multimap<const Value*, const Value*, decltype(before)> order(before);
  for (std::size_t index = 0; index < items.size(); ++index) {
    order.emplace(&keys[index], &items[index]);
  }
  List sorted;
  sorted.reserve(items.size());
  for (const auto& [key, item] : order) {
    sorted.push_back(*item);
  }
  return sorted;
}

Value element_at(const Value& sequence, Integer index) {
  if (index < 0) {
    index += length_of(sequence);
  }
  const bool is_string = sequence.is_string();
  if (index < 0 || index >= (is_string ? sequence.str().size() : sequence.items().size())) {
    return {};
  }
  if (!is_string) {
    return sequence.items()[static_cast<std::size_t>(index)];
  }
  const std::size_t at = offset_of_character(sequence.str(), static_cast<std::size_t>(index));
  if (at == sequence.str().size()) {
    return {};
  }
  return substring(sequence.text(), at, at + character_at(sequence.str(), at).size);
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  if (!sequence.is_string() && !sequence.is_sequence()) {
    sequence.reject_as("a string or a list to slice");
  }
  const Integer stride = step.is_none() ? 1 : step.as_integer();
  if (stride == 0) {
    reject("a slice's step cannot be zero");
  }
  const Integer size = length_of(sequence);
  const Integer lowest = stride < 0 ? -1 : 0;
  const Integer highest = size + lowest;
  const auto bound = [&](const Value& given, Integer fallback) {
    if (given.is_none()) {
      return fallback;
    }
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? size : 0), lowest, highest);
  };
  const Integer first = bound(start, stride < 0 ? highest : lowest);
  const Integer end = bound(stop, stride < 0 ? lowest : highest);
  if (sequence.is_string() && stride == 1) {
    return substring(sequence.text(),
                     offset_of_character(sequence.str(), static_cast<std::size_t>(first)),
                     offset_of_character(sequence.str(), static_cast<std::size_t>(end)));
  }
  const Value all = iterate(sequence);
  List items;
  for (Integer index = first; stride < 0 ? index > end : index < end; index += stride) {
    items.push_back(all.items()[static_cast<std::size_t>(index)]);
  }
  if (!sequence.is_string()) {
    return Value::list(std::move(items), sequence.kind());
  }
  TextBuilder result;
  for (const Value& character : items) {
    result.append(character.text());
  }
  return result.finish();
}

}  // namespace cairn::jinja
