#include "text/jinja/members.h"

#include <algorithm>
#include <span>

#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Value::Kind;

template <Side kSide>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self.text(), arguments.get(0, "chars", Value::none()), kSide);
}

template <Casing kCasing>
Value case_method(const Value& self, const Arguments&) {
  return change_case(self.text(), kCasing);
}

template <auto kSplit>
Value split_method(const Value& self, const Arguments& arguments) {
  return Value::list(kSplit(self.text(), arguments.get(0, "sep", Value::none()),
                            arguments.get(1, "maxsplit", Value::integer(-1)).as_integer()));
}

// The part of `self` between the optional start and end that follow a search's first argument.
Value searched_part(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() < 2) {
    return self;
  }
  return slice(self, arguments.positional[1], arguments.get(2, "end", Value::none()),
               Value::none());
}

bool has_affix(const std::string& text, const std::string& affix, Side side) {
  spend_on_bytes(affix.size());
  return side == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side kSide>
Value has_affix_method(const Value& self, const Arguments& arguments) {
  const Value part = searched_part(self, arguments);
  const Value wanted = arguments.required(0, "affix");
  const auto matches = [&](const Value& affix) {
    return has_affix(part.str(), affix.str(), kSide);
  };
  return Value::boolean(wanted.is(Kind::kTuple) ? std::ranges::any_of(wanted.items(), matches)
                                                : matches(wanted));
}

template <Side kSide>
Value remove_affix_method(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.required(0, "affix");
  if (!has_affix(self.str(), affix.str(), kSide)) {
    return self;
  }
  const std::size_t begin = kSide == Side::kLeft ? affix.str().size() : 0;
  return substring(self.text(), begin, begin + self.str().size() - affix.str().size());
}

template <Side kSide>
Value find_method(const Value& self, const Arguments& arguments) {
  const Value part = searched_part(self, arguments);
  const Value wanted = arguments.required(0, "sub");
  const std::size_t found = kSide == Side::kLeft ? find_text(part.str(), wanted.str())
                                                 : find_last_text(part.str(), wanted.str());
  if (found == kNotFound) {
    return Value::integer(-1);
  }
  const Value start = arguments.get(1, "start", Value::none());
  const std::size_t skipped =
      start.is_none() ? 0 : length_of(slice(self, Value::none(), start, Value::none()));
  return Value::integer(skipped + count_characters(std::string_view(part.str()).substr(0, found)));
}

Value string_index(const Value& self, const Arguments& arguments) {
  Value found = find_method<Side::kLeft>(self, arguments);
  if (found.as_integer() < 0) {
    reject("index() did not find its text");
  }
  return found;
}

Value string_count(const Value& self, const Arguments& arguments) {
  const Value part = searched_part(self, arguments);
  const Value wanted = arguments.required(0, "sub");
  return Value::integer(wanted.str().empty() ? length_of(part) + 1
                                             : split(part.text(), wanted, -1).size() - 1);
}

Value string_join(const Value& self, const Arguments& arguments) {
  const Value parts = iterate(arguments.required(0, "iterable"));
  TextBuilder result;
  for (const Value& part : parts.items()) {
    if (&part != &parts.items().front()) {
      result.append(self.text());
    }
    result.append(part.text());
  }
  return result.finish();
}

Value string_replace(const Value& self, const Arguments& arguments) {
  return replace(self.text(), arguments.required(0, "old").str(),
                 arguments.required(1, "new").text(),
                 arguments.get(2, "count", Value::integer(-1)).as_integer());
}

Value string_format(const Value& self, const Arguments& arguments) {
  return format_braces(self.text(), arguments);
}

Value string_lines(const Value& self, const Arguments& arguments) {
  return Value::list(split_lines(self.text(), arguments.get(0, "keepends", {}).truthy()));
}

Value string_is_space(const Value& self, const Arguments&) {
  return Value::boolean(self.truthy() && skip_spaces(self.str(), 0) == self.str().size());
}

Value string_is_digit(const Value& self, const Arguments&) {
  spend(self.str().size() / 16);
  return Value::boolean(self.truthy() && self.str().find_first_not_of("0123456789") == kNotFound);
}

Value dict_get(const Value& self, const Arguments& arguments) {
  const Value* found = self.entries().find(arguments.required(0, "key"));
  return found != nullptr ? *found : arguments.get(1, "default", Value::none());
}

Value dict_items(const Value& self, const Arguments&) {
  return Value::list(item_pairs(self.entries()), Kind::kView);
}

Value dict_keys(const Value& self, const Arguments&) {
  return Value::list(iterate(self).items(), Kind::kView);
}

Value dict_values(const Value& self, const Arguments&) {
  List values;
  for (const auto& [key, value] : self.entries()) {
    values.push_back(value);
  }
  return Value::list(std::move(values), Kind::kView);
}

Value list_count(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.required(0, "value");
  return Value::integer(
      std::ranges::count_if(self.items(), [&](const Value& item) { return equal(item, wanted); }));
}

Value list_index(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.required(0, "value");
  const auto found =
      std::ranges::find_if(self.items(), [&](const Value& item) { return equal(item, wanted); });
  if (found == self.items().end()) {
    reject("index() did not find its value");
  }
  return Value::integer(found - self.items().begin());
}

Value copy_method(const Value& self, const Arguments&) {
  return self;
}

constexpr Builtin kStringMethods[] = {
    {"split", split_method<split>},
    {"strip", strip_method<Side::kBoth>},
    {"lstrip", strip_method<Side::kLeft>},
    {"rstrip", strip_method<Side::kRight>},
    {"startswith", has_affix_method<Side::kLeft>},
    {"endswith", has_affix_method<Side::kRight>},
    {"replace", string_replace},
    {"lower", case_method<Casing::kLower>},
    {"upper", case_method<Casing::kUpper>},
    {"capitalize", case_method<Casing::kCapitalized>},
    {"title", case_method<Casing::kTitle>},
    {"rsplit", split_method<split_from_right>},
    {"splitlines", string_lines},
    {"removeprefix", remove_affix_method<Side::kLeft>},
    {"removesuffix", remove_affix_method<Side::kRight>},
    {"find", find_method<Side::kLeft>},
    {"rfind", find_method<Side::kRight>},
    {"index", string_index},
    {"count", string_count},
    {"join", string_join},
    {"format", string_format},
    {"isspace", string_is_space},
    {"isdigit", string_is_digit},
};

// Hugging Face's sandbox leaves out the methods that change a dict or a list.
constexpr Builtin kDictMethods[] = {
    {"get", dict_get},       {"items", dict_items}, {"keys", dict_keys},
    {"values", dict_values}, {"copy", copy_method},
};
constexpr Builtin kListMethods[] = {
    {"count", list_count},
    {"index", list_index},
    {"copy", copy_method},
};

std::span<const Builtin> methods_of(const Value& object) {
  if (object.is_string()) {
    return kStringMethods;
  }
  if (object.is(Kind::kDict)) {
    return kDictMethods;
  }
  return object.is_sequence() ? kListMethods : std::span<const Builtin>();
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  if (object.is_undefined()) {
    object.reject_as(fmt::format("something with the attribute {:?}", name.str().substr(0, 100)));
  }
  if (const Builtin* method = find_builtin(methods_of(object), name.str())) {
    return Value::function(
        [object, method](const Arguments& arguments) { return method->call(object, arguments); },
        object);
  }
  const Value* entry = nullptr;
  if (object.is(Kind::kDict)) {
    entry = object.entries().find(name);
  } else if (object.is(Kind::kNamespace)) {
    entry = object.namespace_entries().find(name);
  } else if (object.is(Kind::kLoop)) {
    return object.as_loop().attribute(name);
  }
  return entry != nullptr ? *entry : Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  if (object.is_undefined()) {
    object.reject_as("something to index");
  }
  if (const Value* entry = object.is(Kind::kDict) ? object.entries().find(key) : nullptr) {
    return *entry;
  }
  if (key.is_integral() && (object.is_string() || object.is_sequence())) {
    return element_at(object, key.as_integer());
  }
  return key.is_string() ? get_attribute(object, key) : Value();
}

}  // namespace cairn::jinja
