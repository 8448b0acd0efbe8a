#include "chat/chat_json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/bounded_json.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

}  // namespace

Json parse_json_or_null(std::string_view text) {
  try {
    return is_json(text) ? parse_bounded_json(text, "it", kMaxJsonNesting) : Json();
  } catch (const Error&) {
    return {};
  }
}

Json parse_optional_object(std::string_view text, std::string_view what) {
  Json value = text.empty() ? Json::object() : parse_json_or_null(text);
  if (!value.is_object()) {
    fail(ErrorCode::kInvalidArgument, "{} must be a JSON object at most {} levels deep", what,
         kMaxJsonNesting);
  }
  return value;
}

bool is_json(std::string_view text) {
  // The library takes a zero byte for the end of its input.
  return text.find('\0') == std::string_view::npos && Json::accept(text);
}

Json lenient_arguments(std::string_view text) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    return Json::object();
  }
  Json parsed = parse_json_or_null(text);
  if (!parsed.is_object()) {
    parsed = {{"arguments", text}};
  }
  return parsed;
}

std::string spaced_json(const Json& value) {
  std::string spaced;
  bool in_string = false;
  bool is_escaped = false;
  for (const char c : value.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    spaced += c;
    if (!in_string && (c == ',' || c == ':')) {
      spaced += ' ';
    }
    in_string = in_string != (c == '"' && !is_escaped);
    is_escaped = c == '\\' && !is_escaped;
  }
  return spaced;
}

std::string escape_json(std::string_view text) {
  const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace cairn
