#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>

#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Value::Kind;

template <class Number, class... Base>
std::optional<Number> parse(const Value& string, Base... base) {
  const Value stripped = strip(string.text(), Value::none(), Side::kBoth);
  const std::string& text = stripped.str();
  const char* end = text.data() + text.size();
  Number number{};
  const auto result =
      std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, number, base...);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<double> read_real(const Value& value) {
  if (value.is_number() || value.is_undefined()) {
    return value.as_real();
  }
  return value.is_string() ? parse<double>(value) : std::nullopt;
}

Value float_filter(const Value& value, const Arguments& arguments) {
  const std::optional<double> number = read_real(value);
  return number ? Value::real(*number) : arguments.get(0, "default", Value::real(0));
}

Value int_filter(const Value& value, const Arguments& arguments) {
  if (value.is_integral()) {
    return truncate(value);
  }
  const Integer base = arguments.get(1, "base", Value::integer(10)).as_integer();
  if (value.is_string() && base >= 2 && base <= 36) {
    if (const auto whole = parse<std::int64_t>(value, static_cast<int>(base))) {
      return Value::integer(*whole);
    }
  }
  const std::optional<double> number = read_real(value);
  return number && std::isfinite(*number) ? truncate(Value::real(*number))
                                          : arguments.get(0, "default", Value::integer(0));
}

Value abs_filter(const Value& value, const Arguments&) {
  return std::signbit(value.as_real()) ? negate(value) : value;
}

Value round_filter(const Value& value, const Arguments& arguments) {
  const auto digits = static_cast<int>(std::clamp<Integer>(
      arguments.get(0, "precision", Value::integer(0)).as_integer(), -300, 300));
  const std::string method = arguments.get(1, "method", Value::plain("common")).str();
  const double scale = std::pow(10.0, digits);
  const double scaled = value.as_real() * scale;
  if (method == "ceil" || method == "floor") {
    return Value::real((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale + 0.0);
  }
  if (method != "common") {
    reject("round's method must be common, ceil or floor");
  }
  if (digits < 0) {
    const Value rounded = Value::real(std::nearbyint(scaled) * std::pow(10.0, -digits));
    return value.is_integral() ? truncate(rounded) : rounded;
  }
  if (value.is_integral()) {
    return truncate(value);
  }
  // Printing rounds the exact value, as Python does; scaling would round twice.
  const std::string printed = fmt::format("{:.{}f}", value.as_real(), digits);
  spend_on_digits(printed.size());
  return float_filter(Value::plain(printed), {});
}

Value default_filter(const Value& value, const Arguments& arguments) {
  const bool missing =
      value.is_undefined() || (arguments.get(1, "boolean", {}).truthy() && !value.truthy());
  return missing ? arguments.get(0, "default_value", Value::plain("")) : value;
}

template <Casing kCasing>
Value case_filter(const Value& value, const Arguments&) {
  return change_case(to_string(value).text(), kCasing).with_markup(value.is_markup());
}

Value trim_filter(const Value& value, const Arguments& arguments) {
  return strip(to_string(value).text(), arguments.get(0, "chars", Value::none()), Side::kBoth)
      .with_markup(value.is_markup());
}

Value replace_filter(const Value& value, const Arguments& arguments) {
  const Value count = arguments.get(2, "count", Value::none());
  return replace(to_string(value).text(), to_string(arguments.required(0, "old")).str(),
                 to_string(arguments.required(1, "new")).text(),
                 count.is_none() ? -1 : count.as_integer());
}

Value indent_filter(const Value& value, const Arguments& arguments) {
  Value indentation = arguments.get(0, "width", Value::integer(4));
  if (!indentation.is_string()) {
    indentation = apply_operator(Operator::kMultiply, Value::plain(" "), indentation);
  }
  const bool indent_first = arguments.get(1, "first", {}).truthy();
  const bool indent_blank = arguments.get(2, "blank", {}).truthy();
  MarkedText text = value.text();
  text.append("\n", false);
  const List lines = split_lines(text, false);
  TextBuilder result;
  for (const Value& line : lines) {
    const bool first = &line == &lines.front();
    result.append(first ? "" : "\n", value.text().is_template());
    if (first ? indent_first : indent_blank || line.truthy()) {
      result.append(indentation.text());
    }
    result.append(line.text());
  }
  return result.finish();
}

Value format_filter(const Value& value, const Arguments& arguments) {
  return format_percent(to_string(value).text(), Value::list(arguments.positional, Kind::kTuple));
}

Value string_filter(const Value& value, const Arguments&) {
  return to_string(value);
}

Value safe_filter(const Value& value, const Arguments&) {
  return to_string(value).with_markup(true);
}

Value escape_filter(const Value& value, const Arguments&) {
  return escape_html(to_string(value));
}

constexpr Builtin kFilters[] = {
    {"tojson", to_json},
    {"trim", trim_filter},
    {"string", string_filter},
    {"default", default_filter},
    {"d", default_filter},
    {"safe", safe_filter},
    {"escape", escape_filter},
    {"e", escape_filter},
    {"lower", case_filter<Casing::kLower>},
    {"upper", case_filter<Casing::kUpper>},
    {"capitalize", case_filter<Casing::kCapitalized>},
    {"title", case_filter<Casing::kJinjaTitle>},
    {"replace", replace_filter},
    {"indent", indent_filter},
    {"format", format_filter},
    {"int", int_filter},
    {"float", float_filter},
    {"abs", abs_filter},
    {"round", round_filter},
};

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  spend(1);
  const Builtin* filter = find_builtin(kFilters, name);
  if (filter == nullptr) {
    filter = find_builtin(collection_filters(), name);
  }
  if (filter == nullptr) {
    reject("there is no filter named {:?}", name.substr(0, 100));
  }
  return filter->call(value, arguments);
}

}  // namespace cairn::jinja
