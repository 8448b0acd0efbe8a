#include "text/jinja/formatting.h"

#include <algorithm>
#include <charconv>

#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

// One conversion of the % operator, such as "05d" or ".2f".
Value convert_percent(std::string_view conversion, const Value& value) {
  if (conversion == "s" || conversion == "r") {
    return conversion == "s" ? to_string(value) : to_repr(value);
  }
  // Two digits each bound the width and the precision.
  const std::string_view layout = conversion.substr(0, conversion.size() - 1);
  const std::size_t dot = std::min(layout.find('.'), layout.size());
  const std::string pattern = fmt::format("{{:{}}}", conversion);
  try {
    if (dot <= 2 && layout.size() - dot <= 3 && conversion.ends_with('f')) {
      const std::string digits = fmt::format(fmt::runtime(pattern), value.as_real());
      spend_on_digits(digits.size());
      return Value::plain(digits);
    }
    if (layout.size() <= 2 && conversion.ends_with('d')) {
      return Value::plain(fmt::format(fmt::runtime(pattern), truncate(value).as_integer()));
    }
  } catch (const fmt::format_error&) {
    reject("the format %{} is not valid", conversion);
  }
  reject("the format {:?} is not supported", conversion.substr(0, 20));
}

}  // namespace

Value format_percent(const MarkedText& pattern, const Value& values) {
  const Value tuple = values.is(Value::Kind::kTuple) ? values : Value::list({values});
  const std::string_view text = pattern.str();
  TextBuilder out;
  std::size_t used = 0;
  std::size_t copied = 0;
  for (std::size_t at = text.find('%'); at != kNotFound; at = text.find('%', copied)) {
    out.append(pattern, copied, at);
    const std::size_t letter = text.find_first_not_of("0123456789.", at + 1);
    if (letter == kNotFound) {
      reject("a format ends in the middle of a conversion");
    }
    copied = letter + 1;
    if (text[at + 1] == '%') {
      out.append(pattern, at, at + 1);
    } else if (used < tuple.items().size()) {
      out.append(convert_percent(text.substr(at + 1, letter - at), tuple.items()[used++]).text());
    } else {
      reject("a format has too few values");
    }
  }
  if (used < tuple.items().size()) {
    reject("a format has too many values");
  }
  out.append(pattern, copied, text.size());
  return out.finish();
}

Value format_braces(const MarkedText& pattern, const Arguments& arguments) {
  const std::string_view text = pattern.str();
  TextBuilder out;
  std::size_t used = 0;
  std::size_t copied = 0;
  for (std::size_t at = text.find_first_of("{}"); at != kNotFound;
       at = text.find_first_of("{}", copied)) {
    out.append(pattern, copied, at);
    if (at + 1 < text.size() && text[at + 1] == text[at]) {
      out.append(pattern, at, at + 1);
      copied = at + 2;
      continue;
    }
    const std::size_t close = text.find('}', at);
    const std::string_view field = text.substr(at + 1, close - at - 1);
    if (close == at || close == kNotFound || field.find_first_of(":!.[{") != kNotFound) {
      reject("format() supports only the fields {{}}, {{0}} and {{name}}");
    }
    spend_on_bytes(field.size());
    std::size_t position = field.empty() ? used++ : kNotFound;
    std::from_chars(std::to_address(field.begin()), std::to_address(field.end()), position);
    out.append(to_string(arguments.required(position, field)).text());
    copied = close + 1;
  }
  out.append(pattern, copied, text.size());
  return out.finish();
}

}  // namespace cairn::jinja
