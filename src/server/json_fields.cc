#include "server/json_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/error.h"
#include "chat/bounded_json.h"

namespace cairn {
namespace {

// Copying and printing JSON recurse.
constexpr std::size_t kDeepestNesting = 128;
constexpr std::size_t kLongestQuote = 200;

std::string shortened(std::string_view text) {
  return std::string(text.substr(0, kLongestQuote)) + (text.size() > kLongestQuote ? "..." : "");
}

}  // namespace

Json parse_json_object(std::string_view text, std::string_view what) {
  Json value;
  try {
    value = parse_bounded_json(text, what, kDeepestNesting);
  } catch (const std::invalid_argument& error) {
    fail(ErrorCode::kInvalidArgument, "{} is not valid JSON ({}); send one JSON object", what,
         shortened(error.what()));
  }
  if (!value.is_object()) {
    fail(ErrorCode::kInvalidArgument, "{} is a JSON {}; send one JSON object", what,
         value.type_name());
  }
  return value;
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_string(std::string_view text) {
  return json_text(Json(text));
}

void fail_field(std::string_view name, std::string_view expected, const Json& value) {
  fail(ErrorCode::kInvalidArgument, "'{}' must be {}, not {}", name, expected,
       shortened(json_text(value)));
}

const Json* JsonFields::find(std::string_view name) const {
  const auto member = object_->find(name);
  return member == object_->end() || member->is_null() ? nullptr : &*member;
}

const Json& JsonFields::required(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) {
    fail(ErrorCode::kInvalidArgument, "'{}' is missing; add it to the request", name);
  }
  return *value;
}

const Json* JsonFields::object(std::string_view name) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_object()) {
    fail_field(name, "an object", *value);
  }
  return value;
}

bool JsonFields::boolean(std::string_view name, bool fallback) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_boolean()) {
    fail_field(name, "true or false", *value);
  }
  return value == nullptr ? fallback : value->get<bool>();
}

std::optional<double> JsonFields::number(std::string_view name) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_number()) {
    fail_field(name, "a number", *value);
  }
  return value == nullptr ? std::nullopt : std::optional(value->get<double>());
}

std::optional<std::int64_t> JsonFields::integer(std::string_view name, std::int64_t least,
                                                std::int64_t most) const {
  const Json* value = find(name);
  if (value == nullptr) {
    return std::nullopt;
  }
  // Some clients write every number as a float, and some write "unlimited" as a huge one.
  const double real = value->is_number() ? value->get<double>() : 0.5;
  constexpr double kHuge = 0x1p62;
  const std::int64_t whole = value->is_number_integer() && real < 2 * kHuge
                                 ? value->get<std::int64_t>()
                                 : static_cast<std::int64_t>(std::clamp(real, -2 * kHuge, kHuge));
  if (real != std::floor(real) || whole < least || whole > most) {
    using Limits = std::numeric_limits<std::int64_t>;
    const std::string from = least == Limits::min() ? "" : fmt::format(" from {}", least);
    const std::string to = most == Limits::max() ? "" : fmt::format(" to {}", most);
    fail_field(name, "a whole number" + from + to, *value);
  }
  return whole;
}

std::optional<std::string> JsonFields::text(std::string_view name) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_string()) {
    fail_field(name, "a string", *value);
  }
  return value == nullptr ? std::nullopt : std::optional(value->get<std::string>());
}

std::optional<std::vector<std::string>> JsonFields::texts(std::string_view name) const {
  const Json* value = find(name);
  if (value == nullptr) {
    return std::nullopt;
  }
  std::vector<std::string> all;
  for (const Json& entry : *value) {  // Iterating over a lone value visits it.
    if (!entry.is_string() || value->is_object()) {
      fail_field(name, "a string or a list of strings", *value);
    }
    all.push_back(entry.get<std::string>());
  }
  return all;
}

}  // namespace cairn
