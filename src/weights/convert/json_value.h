#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// A place in one of a checkpoint's JSON files, which it keeps alive. A place that is absent and
// one that holds null are both missing. Getters throw kBadModel, naming the file and the place,
// for another kind of value, and for a missing one when there is no fallback.
class JsonValue {
 public:
  // `source` names the text in error messages.
  static JsonValue parse(std::string_view text, std::string source);
  // Throws kNotFound, kIo or kBadModel.
  static JsonValue read(const std::filesystem::path& path);
  // The same, but missing when there is no such file.
  static JsonValue read_if_present(const std::filesystem::path& path);

  bool present() const;
  bool is_text() const;
  bool is_list() const;
  // This value if it is present, and otherwise `other`.
  JsonValue or_else(const JsonValue& other) const { return present() ? *this : other; }

  // A missing value has no members and no elements.
  JsonValue operator[](std::string_view key) const;
  void for_each_member(
      const std::function<void(const std::string& key, const JsonValue& value)>& visit) const;
  std::vector<JsonValue> elements() const;

  bool boolean(bool fallback) const;
  bool is_count() const;
  std::size_t count() const;  // A whole number, not negative.
  double real() const;
  double real(double fallback) const { return present() ? real() : fallback; }
  std::string text() const;
  std::string text(std::string_view fallback) const;

  // Throws kBadModel, saying that this place should hold what is `expected`.
  [[noreturn]] void reject(std::string_view expected) const;
  // Throws kUnsupported, saying that this place asks for a `feature` that the converter lacks.
  [[noreturn]] void refuse(std::string_view feature) const;

 private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json* node,
            std::string place);
  JsonValue member(std::string_view key, const nlohmann::json* node) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* node_;
  std::string place_;
};

}  // namespace cairn
