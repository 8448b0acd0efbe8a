#include <algorithm>
#include <charconv>

#include "text/jinja/builtins.h"
#include "text/jinja/members.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace cairn::jinja {
namespace {

using Kind = Value::Kind;

// Each item's attribute at a path such as "function.name" or "parts.0". A path of none keeps the
// items. A `fallback` other than none replaces what is undefined.
List attributes_of(const Value& collection, const Value& path,
                   const Value& fallback = Value::none()) {
  List items = iterate(collection).items();
  spend(items.size());
  if (path.is_none()) {
    return items;
  }
  for (Value key : path.is_string() ? split(path.text(), Value::plain("."), -1) : List{path}) {
    if (key.is_string()) {
      const char* end = key.str().data() + key.str().size();
      std::size_t index = 0;
      if (const auto read = std::from_chars(key.str().data(), end, index);
          read.ec == std::errc() && read.ptr == end) {
        key = Value::integer(index);
      }
    }
    spend(items.size());
    for (Value& item : items) {
      item = get_item(item, key);
      if (item.is_undefined() && !fallback.is_none()) {
        item = fallback;
      }
    }
  }
  return items;
}

List sort_keys(const Value& collection, const Value& path, bool case_sensitive) {
  List keys = attributes_of(collection, path);
  for (Value& key : keys) {
    if (key.is_string() && !case_sensitive) {
      key = change_case(key.text(), Casing::kLower);
    }
  }
  return keys;
}

// For the filters whose parameters at `position` are case_sensitive and attribute.
List sort_keys(const Value& collection, const Arguments& arguments, std::size_t position) {
  return sort_keys(collection, arguments.get(position + 1, "attribute", Value::none()),
                   arguments.get(position, "case_sensitive", {}).truthy());
}

Arguments arguments_after(const Arguments& arguments, std::ptrdiff_t count) {
  return {List(arguments.positional.begin() + count, arguments.positional.end()), arguments.named};
}

template <bool kKeep, bool kByAttribute>
Value select_filter(const Value& value, const Arguments& arguments) {
  const Value all = value.truthy() ? iterate(value) : Value::list({});
  const List subjects =
      attributes_of(all, kByAttribute ? arguments.required(0, "attribute") : Value::none());
  constexpr std::size_t kTestPosition = kByAttribute ? 1 : 0;
  const bool has_test = arguments.positional.size() > kTestPosition;
  const Arguments rest = has_test ? arguments_after(arguments, kTestPosition + 1) : Arguments();
  List kept;
  for (std::size_t index = 0; index < subjects.size(); ++index) {
    const bool passes =
        has_test ? apply_test(arguments.positional[kTestPosition].str(), subjects[index], rest)
                 : subjects[index].truthy();
    if (passes == kKeep) {
      kept.push_back(all.items()[index]);
    }
  }
  return Value::list(std::move(kept), Kind::kGenerator);
}

Value map_filter(const Value& value, const Arguments& arguments) {
  const Value all = value.truthy() ? iterate(value) : Value::list({});
  if (arguments.positional.empty()) {
    return Value::list(attributes_of(all, arguments.required(0, "attribute"),
                                     arguments.get(1, "default", Value::none())),
                       Kind::kGenerator);
  }
  const Descent descent;  // map('map', 'map', ...) recurses once for each argument.
  const Arguments rest = arguments_after(arguments, 1);
  List results;
  for (const Value& item : all.items()) {
    results.push_back(apply_filter(arguments.positional.front().str(), item, rest));
  }
  return Value::list(std::move(results), Kind::kGenerator);
}

Value join_filter(const Value& value, const Arguments& arguments) {
  const Value separator = to_string(arguments.get(0, "d", {}));
  const List parts = attributes_of(value, arguments.get(1, "attribute", Value::none()));
  TextBuilder result;
  for (const Value& part : parts) {
    if (&part != &parts.front()) {
      result.append(separator.text());
    }
    result.append(to_string(part).text());
  }
  return result.finish();
}

Value sort_filter(const Value& value, const Arguments& arguments) {
  List keys = sort_keys(value, arguments, 1);
  // Inside lists, equal keys need no order of their own, as in Jinja2.
  for (Value& key : keys) {
    key = Value::list({key});
  }
  return Value::list(
      sorted_by(iterate(value).items(), keys, arguments.get(0, "reverse", {}).truthy()));
}

Value dictsort_filter(const Value& value, const Arguments& arguments) {
  const Value pairs = Value::list(item_pairs(value.entries()));
  const bool by_value = equal(arguments.get(1, "by", {}), Value::plain("value"));
  const List keys = sort_keys(pairs, Value::integer(by_value ? 1 : 0),
                              arguments.get(0, "case_sensitive", {}).truthy());
  return Value::list(sorted_by(pairs.items(), keys, arguments.get(2, "reverse", {}).truthy()));
}

Value unique_filter(const Value& value, const Arguments& arguments) {
  const Value all = iterate(value);
  const List keys = sort_keys(all, arguments, 0);
  Dict seen;
  List kept;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    const Value key = keys[index].is_undefined() ? Value::none() : keys[index];
    if (seen.find(key) == nullptr) {
      seen.set(key, {});
      kept.push_back(all.items()[index]);
    }
  }
  return Value::list(std::move(kept), Kind::kGenerator);
}

template <bool kLargest>
Value extreme_filter(const Value& value, const Arguments& arguments) {
  const List keys = sort_keys(value, arguments, 0);
  const auto best =
      kLargest ? std::ranges::max_element(keys, less) : std::ranges::min_element(keys, less);
  return element_at(iterate(value), best - keys.begin());
}

Value sum_filter(const Value& value, const Arguments& arguments) {
  Value total = arguments.get(1, "start", Value::integer(0));
  for (const Value& term : attributes_of(value, arguments.get(0, "attribute", Value::none()))) {
    total = apply_operator(Operator::kAdd, total, term);
  }
  return total;
}

Value items_filter(const Value& value, const Arguments&) {
  return Value::list(value.is_undefined() ? List() : item_pairs(value.entries()), Kind::kGenerator);
}

Value list_filter(const Value& value, const Arguments&) {
  return Value::list(iterate(value).items());
}

Value reverse_filter(const Value& value, const Arguments&) {
  if (value.is_string()) {
    return slice(value, Value::none(), Value::none(), Value::integer(-1));
  }
  const Value all = iterate(value);
  return Value::list(List(all.items().rbegin(), all.items().rend()),
                     value.is(Kind::kGenerator) ? Kind::kList : Kind::kGenerator);
}

Value first_filter(const Value& value, const Arguments&) {
  return element_at(value.is_string() ? value : iterate(value), 0);
}

Value last_filter(const Value& value, const Arguments&) {
  return element_at(value.is_string() ? value : iterate(value), -1);
}

Value length_filter(const Value& value, const Arguments&) {
  return Value::integer(length_of(value));
}

constexpr Builtin kCollectionFilters[] = {
    {"length", length_filter},
    {"count", length_filter},
    {"items", items_filter},
    {"list", list_filter},
    {"join", join_filter},
    {"map", map_filter},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"first", first_filter},
    {"last", last_filter},
    {"reverse", reverse_filter},
    {"sort", sort_filter},
    {"dictsort", dictsort_filter},
    {"unique", unique_filter},
    {"min", extreme_filter<false>},
    {"max", extreme_filter<true>},
    {"sum", sum_filter},
};

}  // namespace

std::span<const Builtin> collection_filters() {
  return kCollectionFilters;
}

}  // namespace cairn::jinja
