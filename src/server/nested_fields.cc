#include "server/nested_fields.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "chat/chat_json.h"

namespace cairn {
namespace {

void read_at(std::string_view place, const Json& object, const ReadObject& read) {
  if (!object.is_object()) {
    fail_field(place, "an object", object);
  }
  try {
    read(JsonFields(object), object);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", place, error.what());
  }
}

}  // namespace

void read_object(const JsonFields& fields, std::string_view name, const ReadObject& read) {
  if (const Json* object = fields.find(name)) {
    read_at(name, *object, read);
  }
}

void read_each_object(const JsonFields& fields, std::string_view name, const ReadObject& read) {
  const Json* list = fields.find(name);
  if (list == nullptr) {
    return;
  }
  if (!list->is_array()) {
    fail_field(name, "a list of objects", *list);
  }
  for (std::size_t index = 0; index < list->size(); ++index) {
    read_at(fmt::format("{}[{}]", name, index), (*list)[index], read);
  }
}

std::string required_text(const JsonFields& fields, std::string_view name) {
  const Json& value = fields.required(name);
  if (!value.is_string()) {
    fail_field(name, "a string", value);
  }
  return value.get<std::string>();
}

std::string required_name(const JsonFields& fields, std::string_view name) {
  std::string text = required_text(fields, name);
  if (text.empty()) {
    fail_field(name, "a name", text);
  }
  return text;
}

std::string required_word(const JsonFields& fields, std::string_view name,
                          std::initializer_list<std::string_view> words) {
  std::string word = required_text(fields, name);
  if (std::ranges::count(words, word) == 0) {
    fail_field(name, fmt::format("one of {}", fmt::join(words, ", ")), word);
  }
  return word;
}

std::string object_text(const JsonFields& fields, std::string_view name) {
  const Json* object = fields.object(name);
  return object == nullptr ? "" : spaced_json(*object);
}

}  // namespace cairn
