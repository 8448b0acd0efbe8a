#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace cairn {

// Half the template interpreter's limit, so that templates have room to wrap what they are given.
inline constexpr int kMaxJsonNesting = 64;

// Null for text that is no JSON or nests too deep.
nlohmann::ordered_json parse_json_or_null(std::string_view text);
// Empty text is an empty object. Throws kInvalidArgument, which calls the text `what`.
nlohmann::ordered_json parse_optional_object(std::string_view text, std::string_view what);
bool is_json(std::string_view text);

// A model may have written broken arguments earlier in the conversation. Refusing them would end
// the conversation for good, so text that is no JSON object becomes one argument.
nlohmann::ordered_json lenient_arguments(std::string_view text);

// On one line, with a blank after commas and colons, as templates and so models write it.
std::string spaced_json(const nlohmann::ordered_json& value);

// `text` as it stands between a JSON string's quotes.
std::string escape_json(std::string_view text);

}  // namespace cairn
