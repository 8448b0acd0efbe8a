#pragma once

#include <gguf.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace cairn {

// A GGUF file's keys and values. Getters throw kBadModel, naming the key, when it is missing and
// has no fallback, or holds another kind of value.
class Metadata {
 public:
  // Integers of every width, and booleans in arrays, are held as int64; floats as double.
  using Data = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                            std::vector<double>, std::vector<std::string>>;
  struct Value {
    gguf_type type;  // As stored; for an array, the type of its elements.
    Data data;
  };
  using Entries = std::map<std::string, Value, std::less<>>;

  Metadata() = default;
  // `source` names the file in error messages.
  explicit Metadata(std::string source) : source_(std::move(source)) {}

  void set(std::string key, Value value);
  // These store the types that llama.cpp expects: u32, f32, and i32 in arrays.
  void set_boolean(std::string key, bool value);
  void set_count(std::string key, std::size_t value);
  void set_real(std::string key, double value);
  void set_text(std::string key, std::string value);
  void set_integers(std::string key, std::vector<std::int64_t> values);
  void set_reals(std::string key, std::vector<double> values);
  void set_texts(std::string key, std::vector<std::string> values);
  void erase(std::string_view key);

  const Entries& entries() const { return entries_; }
  const Value* find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }

  bool boolean(std::string_view key, bool fallback) const;
  std::int64_t integer(std::string_view key) const;
  std::int64_t integer(std::string_view key, std::int64_t fallback) const;
  double real(std::string_view key) const;
  double real(std::string_view key, double fallback) const;
  const std::string& text(std::string_view key) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  const std::vector<std::int64_t>& integers(std::string_view key) const;
  const std::vector<double>& reals(std::string_view key) const;
  const std::vector<std::string>& texts(std::string_view key) const;

 private:
  template <class T>
  const T& get(std::string_view key, const char* kind) const;

  std::string source_ = "the model";
  Entries entries_;
};

}  // namespace cairn
