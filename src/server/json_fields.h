#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

using Json = nlohmann::ordered_json;

// Throws kInvalidArgument, which calls the text `what`, unless it is one JSON object.
Json parse_json_object(std::string_view text, std::string_view what = "the body");

// Both put U+FFFD for bytes that are not UTF-8.
std::string json_text(const Json& value);
std::string json_string(std::string_view text);

// Reads the members of a JSON object, which it borrows. A member that is null counts as absent.
// One of the wrong type or range throws kInvalidArgument, naming it.
class JsonFields {
 public:
  explicit JsonFields(const Json& object) : object_(&object) {}

  const Json* find(std::string_view name) const;
  const Json& required(std::string_view name) const;
  const Json* object(std::string_view name) const;

  bool boolean(std::string_view name, bool fallback) const;
  std::optional<double> number(std::string_view name) const;
  std::optional<std::int64_t> integer(
      std::string_view name, std::int64_t least,
      std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  std::optional<std::string> text(std::string_view name) const;
  // A list of strings, or one alone.
  std::optional<std::vector<std::string>> texts(std::string_view name) const;

 private:
  const Json* object_;
};

// Throws kInvalidArgument: the field `name` must be `expected`, and is `value`.
[[noreturn]] void fail_field(std::string_view name, std::string_view expected, const Json& value);

}  // namespace cairn
