#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "server/json_fields.h"

// For request bodies that nest objects in lists. All of these throw kInvalidArgument, and put the
// place before the message of any error from within, as in "messages[2]: 'role' is missing".

namespace cairn {

using ReadObject = std::function<void(const JsonFields& fields, const Json& object)>;

// Both do nothing if the member `name` is absent.
void read_object(const JsonFields& fields, std::string_view name, const ReadObject& read);
void read_each_object(const JsonFields& fields, std::string_view name, const ReadObject& read);

std::string required_text(const JsonFields& fields, std::string_view name);
// A required string that is not empty.
std::string required_name(const JsonFields& fields, std::string_view name);
// A required string that is one of `words`.
std::string required_word(const JsonFields& fields, std::string_view name,
                          std::initializer_list<std::string_view> words);
// The text of an object, or empty if the member is absent.
std::string object_text(const JsonFields& fields, std::string_view name);

}  // namespace cairn
