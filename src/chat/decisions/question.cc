#include "chat/decisions/question.h"

#include <nlohmann/json.hpp>

#include "chat/chat_json.h"

namespace cairn {

Content Content::from_json(const nlohmann::ordered_json& value) {
  if (value.is_null()) {
    return {};
  }
  return value.is_string() ? Content{value.get<std::string>()} : Content{spaced_json(value), true};
}

std::string Content::as_json() const {
  return is_json ? text : '"' + escape_json(text) + '"';
}

}  // namespace cairn
