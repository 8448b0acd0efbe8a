#include "text/jinja/printing.h"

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

}  // namespace cairn::jinja
