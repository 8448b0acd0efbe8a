#include "server/json_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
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

constexpr std::string_view kReplacementEscape = "\\ufffd";

enum class Surrogate { kNone, kHigh, kLow };

// Of the escape that `text` begins with.
Surrogate escaped_surrogate(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= kReplacementEscape.size() && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + kReplacementEscape.size(), unit, 16);
  }
  if (unit < 0xD800 || unit > 0xDFFF) {
    return Surrogate::kNone;
  }
  return unit < 0xDC00 ? Surrogate::kHigh : Surrogate::kLow;
}

// JavaScript writes half a pair when it cuts a string inside an emoji, and the parser refuses that.
// Nothing if there is none to replace, which saves a copy.
std::optional<std::string> replace_lone_surrogates(std::string_view text) {
  constexpr std::size_t kLength = kReplacementEscape.size();
  std::optional<std::string> repaired;
  for (std::size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    const Surrogate half = escaped_surrogate(text.substr(at));
    if (half == Surrogate::kHigh &&
        escaped_surrogate(text.substr(at + kLength)) == Surrogate::kLow) {
      at += kLength;
    } else if (half != Surrogate::kNone) {
      if (!repaired) {
        repaired.emplace(text);
      }
      repaired->replace(at, kLength, kReplacementEscape);
    }
  }
  return repaired;
}

}  // namespace

Json parse_json_object(std::string_view text, std::string_view what) {
  const std::optional<std::string> repaired = replace_lone_surrogates(text);
  Json value;
  try {
    value =
        parse_bounded_json(repaired ? std::string_view(*repaired) : text, what, kDeepestNesting);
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
