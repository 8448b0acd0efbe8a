#include "weights/convert/json_value.h"

#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "weights/placeholder.h"

namespace cairn {

struct JsonValue::Document {
  std::string source;
  nlohmann::json root;
};

JsonValue::JsonValue(std::shared_ptr<const Document> document, const nlohmann::json* node,
                     std::string place)
    : document_(std::move(document)), node_(node), place_(std::move(place)) {}

JsonValue JsonValue::parse(std::string_view text, std::string source) {
  nlohmann::json root;
  try {
    root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    fail(ErrorCode::kBadModel, "{} is not valid JSON at byte {}; download it again", source,
         error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    fail(ErrorCode::kBadModel, "{} holds a number that is too large; download it again", source);
  }
  const auto document = std::make_shared<const Document>(std::move(source), std::move(root));
  return {document, &document->root, ""};
}

JsonValue JsonValue::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  reject_placeholder(file);
  return parse(text_of(file), path.string());
}

JsonValue JsonValue::read_if_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? read(path) : parse("null", path.string());
}

bool JsonValue::present() const {
  return node_ != nullptr && !node_->is_null();
}

bool JsonValue::is_text() const {
  return present() && node_->is_string();
}

bool JsonValue::is_list() const {
  return present() && node_->is_array();
}

bool JsonValue::is_count() const {
  return present() && node_->is_number_unsigned();
}

JsonValue JsonValue::member(std::string_view key, const nlohmann::json* node) const {
  // Every value below it copies the place, so a huge key must not be part of it.
  constexpr std::size_t kLongestShownKey = 128;
  return {document_, node,
          fmt::format("{}{}{}{}", place_, place_.empty() ? "" : ".",
                      key.substr(0, kLongestShownKey), key.size() > kLongestShownKey ? "..." : "")};
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!present()) {
    return member(key, nullptr);
  }
  if (!node_->is_object()) {
    reject("an object");
  }
  const auto found = node_->find(key);
  return member(key, found == node_->end() ? nullptr : &*found);
}

void JsonValue::for_each_member(
    const std::function<void(const std::string& key, const JsonValue& value)>& visit) const {
  if (!present()) {
    return;
  }
  if (!node_->is_object()) {
    reject("an object");
  }
  for (const auto& [key, node] : node_->get_ref<const nlohmann::json::object_t&>()) {
    visit(key, member(key, &node));
  }
}

std::vector<JsonValue> JsonValue::elements() const {
  if (!present()) {
    return {};
  }
  if (!is_list()) {
    reject("a list");
  }
  std::vector<JsonValue> values;
  values.reserve(node_->size());
  for (const nlohmann::json& node : *node_) {
    values.push_back({document_, &node, fmt::format("{}[{}]", place_, values.size())});
  }
  return values;
}

bool JsonValue::boolean(bool fallback) const {
  if (present() && !node_->is_boolean()) {
    reject("true or false");
  }
  return present() ? node_->get<bool>() : fallback;
}

std::size_t JsonValue::count() const {
  if (!is_count()) {
    reject("a whole number");
  }
  return node_->get<std::size_t>();
}

double JsonValue::real() const {
  if (!present() || !node_->is_number()) {
    reject("a number");
  }
  return node_->get<double>();
}

std::string JsonValue::text() const {
  if (!is_text()) {
    reject("a string");
  }
  return node_->get_ref<const std::string&>();
}

std::string JsonValue::text(std::string_view fallback) const {
  return present() ? text() : std::string(fallback);
}

void JsonValue::reject(std::string_view expected) const {
  fail(ErrorCode::kBadModel, "{} should hold {}{}; correct it or download it again",
       document_->source, expected, place_.empty() ? "" : fmt::format(" at {:?}", place_));
}

void JsonValue::refuse(std::string_view feature) const {
  fail(ErrorCode::kUnsupported,
       "cannot convert a model with {} ({:?} in {}); choose another model, or a GGUF of this one",
       feature, place_, document_->source);
}

}  // namespace cairn
