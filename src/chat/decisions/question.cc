#include "chat/decisions/question.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

std::string compact(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Models have mostly read JSON with a space after each comma and colon.
std::string spaced(std::string_view json) {
  std::string text;
  bool in_string = false;
  bool is_escaped = false;
  for (const char character : json) {
    text += character;
    if (std::exchange(is_escaped, false)) {
      continue;
    }
    is_escaped = character == '\\';
    in_string ^= character == '"';
    if (!in_string && (character == ',' || character == ':')) {
      text += ' ';
    }
  }
  return text;
}

}  // namespace

Content Content::from_json(const Json& value) {
  if (value.is_null()) {
    return {};
  }
  return value.is_string() ? Content{value.get<std::string>()}
                           : Content{spaced(compact(value)), true};
}

std::string Content::as_json() const {
  return is_json ? text : compact(Json(text));
}

}  // namespace cairn
