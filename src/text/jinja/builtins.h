#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace cairn::jinja {

// A filter, test or method.
struct Builtin {
  std::string_view name;
  Value (*call)(const Value& self, const Arguments& arguments);
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

// `value | name(arguments)` and `value is name(arguments)`.
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

// The filters that work on the items of a collection.
std::span<const Builtin> collection_filters();

// Defines range, dict, raise_exception and strftime_now.
void define_globals(Dict& scope);
// Adds the entries that dict(arguments) would have.
void fill_dict(Dict& dict, const Arguments& arguments);

}  // namespace cairn::jinja
