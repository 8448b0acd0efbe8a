#pragma once

#include <gguf.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace cairn {

// A GGUF file's keys and values. Getters throw kBadModel, naming the key, when it is missing and
// has no fallback, or holds another kind of value.
class Metadata {
 public:
  // Integers of every width are held as int64, and floats as double.
  using Data = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                            std::vector<double>, std::vector<std::string>>;
  struct Value {
    gguf_type type;  // As stored; for an array, the type of its elements.
    Data data;
  };
  using Entries = std::map<std::string, Value, std::less<>>;

  void set(std::string key, Value value);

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
  Entries entries_;
};

}  // namespace cairn
