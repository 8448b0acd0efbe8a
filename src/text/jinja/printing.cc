#include "text/jinja/printing.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Value::Kind;

std::string float_text(double number) {
  if (std::isnan(number)) {
    return "nan";
  }
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == kNotFound ? text + ".0" : text;
}

// Writes `text` in quotes. `escape` gives a character's stand-in, or nothing to keep it.
template <class Escape>
void write_quoted(TextBuilder& out, const MarkedText& text, char quote, Escape escape) {
  spend(text.size() / 8);
  out.append(std::string_view(&quote, 1));
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.str(), at);
    std::string stand_in;
    if (code == static_cast<char32_t>(quote) || code == '\\') {
      stand_in = {'\\', static_cast<char>(code)};
    } else if (const std::size_t which = std::u32string_view(U"\n\r\t").find(code);
               which != kNotFound) {
      stand_in = {'\\', "nrt"[which]};
    } else if (code < ' ' || code > '~') {
      stand_in = escape(static_cast<std::uint32_t>(code));
    }
    if (!stand_in.empty()) {
      out.append(text, copied, at);
      out.append(stand_in);
      copied = at + size;
    }
    at += size;
  }
  out.append(text, copied, text.size());
  out.append(std::string_view(&quote, 1));
}

void write_string_repr(TextBuilder& out, const MarkedText& text) {
  const bool double_quoted =
      text.str().find('\'') != kNotFound && text.str().find('"') == kNotFound;
  write_quoted(out, text, double_quoted ? '"' : '\'', [](std::uint32_t code) -> std::string {
    if (is_printable(code)) {
      return "";
    }
    if (code <= 0xFF) {
      return fmt::format("\\x{:02x}", code);
    }
    return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
}

void write_repr(TextBuilder& out, const Value& value) {
  std::string_view separator;
  switch (value.kind()) {
    case Kind::kUndefined:
      return out.append("Undefined");
    case Kind::kNone:
      return out.append("None");
    case Kind::kBoolean:
      return out.append(value.truthy() ? "True" : "False");
    case Kind::kInteger:
      return out.append(fmt::format("{}", value.as_integer()));
    case Kind::kFloat:
      return out.append(float_text(value.as_real()));
    case Kind::kString:
      return write_string_repr(out, value.text());
    case Kind::kList:
    case Kind::kTuple:
      out.append(value.is(Kind::kList) ? "[" : "(");
      for (const Value& item : value.items()) {
        out.append(std::exchange(separator, ", "));
        write_repr(out, item);
      }
      if (value.is(Kind::kList)) {
        return out.append("]");
      }
      return out.append(value.items().size() == 1 ? ",)" : ")");
    case Kind::kDict:
      out.append("{");
      for (const auto& [key, item] : value.entries()) {
        out.append(std::exchange(separator, ", "));
        write_repr(out, key);
        out.append(": ");
        write_repr(out, item);
      }
      return out.append("}");
    default:
      return out.append(fmt::format("<{}>", value.type_name()));
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const Arguments& arguments)
      : ascii_(arguments.get(0, "ensure_ascii", {}).truthy()),
        sorted_(arguments.get(3, "sort_keys", {}).truthy()),
        indent_(arguments.get(1, "indent", Value::none())),
        comma_(Value::plain(indent_.is_none() ? ", " : ",")),
        colon_(Value::plain(": ")) {
    if (indent_.is_integral()) {
      indent_ = apply_operator(Operator::kMultiply, Value::plain(" "), indent_);
    }
    if (const Value pair = arguments.get(2, "separators", Value::none()); !pair.is_none()) {
      if (pair.items().size() != 2) {
        reject("tojson takes two separators");
      }
      comma_ = pair.items()[0];
      colon_ = pair.items()[1];
    }
  }

  Value write_all(const Value& value) {
    write(value, 0);
    return out_.finish();
  }

 private:
  void write(const Value& value, int level) {
    if (value.is_string()) {
      write_string(value.text());
    } else if (value.is_sequence()) {
      write_array(value.items(), level);
    } else if (value.is(Kind::kDict)) {
      write_object(value.entries(), level);
    } else {
      out_.append(scalar_text(value));
    }
  }

  static std::string scalar_text(const Value& value) {
    if (value.is_none()) {
      return "null";
    }
    if (value.is(Kind::kBoolean)) {
      return value.truthy() ? "true" : "false";
    }
    if (!value.is_number()) {
      value.reject_as("something that JSON can hold");
    }
    if (std::isinf(value.as_real())) {
      return value.as_real() < 0 ? "-Infinity" : "Infinity";
    }
    return std::isnan(value.as_real()) ? "NaN" : to_repr(value).str();
  }

  void write_string(const MarkedText& text) {
    write_quoted(out_, text, '"', [this](std::uint32_t code) -> std::string {
      if (code == '\b' || code == '\f') {
        return code == '\b' ? "\\b" : "\\f";
      }
      if (code >= ' ' && !ascii_) {
        return "";
      }
      if (code <= 0xFFFF) {
        return fmt::format("\\u{:04x}", code);
      }
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10),
                         0xDC00 + (code & 0x3FF));
    });
  }

  void write_array(const List& items, int level) {
    out_.append("[");
    for (const Value& item : items) {
      begin_item(&item == &items.front(), level + 1);
      write(item, level + 1);
    }
    if (!items.empty()) {
      break_line(level);
    }
    out_.append("]");
  }

  void write_object(const Dict& dict, int level) {
    List pairs = item_pairs(dict);
    if (sorted_) {
      pairs = sorted_by(pairs, pairs, false);
    }
    out_.append("{");
    for (const Value& pair : pairs) {
      begin_item(&pair == &pairs.front(), level + 1);
      const Value& key = pair.items()[0];
      write_string((key.is_string() ? key : Value::plain(scalar_text(key))).text());
      out_.append(colon_.text());
      write(pair.items()[1], level + 1);
    }
    if (!pairs.empty()) {
      break_line(level);
    }
    out_.append("}");
  }

  void begin_item(bool first, int level) {
    if (!first) {
      out_.append(comma_.text());
    }
    break_line(level);
  }

  void break_line(int level) {
    if (indent_.is_none()) {
      return;
    }
    out_.append("\n");
    for (; level > 0; --level) {
      out_.append(indent_.text());
    }
  }

  bool ascii_;
  bool sorted_;
  Value indent_;
  Value comma_;
  Value colon_;
  TextBuilder out_;
};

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

Value to_string(const Value& value) {
  if (value.is_string()) {
    return value;
  }
  return value.is_undefined() ? Value::plain("") : to_repr(value);
}

Value to_repr(const Value& value) {
  TextBuilder out;
  write_repr(out, value);
  return out.finish();
}

Value to_json(const Value& value, const Arguments& arguments) {
  return JsonWriter(arguments).write_all(value);
}

Value format_percent(const MarkedText& pattern, const Value& values) {
  const Value tuple = values.is(Kind::kTuple) ? values : Value::list({values});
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
