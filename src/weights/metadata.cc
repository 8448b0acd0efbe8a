#include "weights/metadata.h"

#include "base/error.h"

namespace cairn {

template <class T>
const T& Metadata::get(std::string_view key, const char* kind) const {
  const Value* value = find(key);
  if (value == nullptr) {
    fail(ErrorCode::kBadModel, "{} lacks the key {}; download or convert it again", source_, key);
  }
  const T* data = std::get_if<T>(&value->data);
  if (data == nullptr) {
    fail(ErrorCode::kBadModel, "the key {} of {} does not hold {}; download or convert it again",
         key, source_, kind);
  }
  return *data;
}

void Metadata::set(std::string key, Value value) {
  entries_.insert_or_assign(std::move(key), std::move(value));
}

void Metadata::set_boolean(std::string key, bool value) {
  set(std::move(key), {GGUF_TYPE_BOOL, value});
}

void Metadata::set_count(std::string key, std::size_t value) {
  const gguf_type type = std::in_range<std::uint32_t>(value) ? GGUF_TYPE_UINT32 : GGUF_TYPE_UINT64;
  set(std::move(key), {type, static_cast<std::int64_t>(value)});
}

void Metadata::set_real(std::string key, double value) {
  set(std::move(key), {GGUF_TYPE_FLOAT32, value});
}

void Metadata::set_text(std::string key, std::string value) {
  set(std::move(key), {GGUF_TYPE_STRING, std::move(value)});
}

void Metadata::set_integers(std::string key, std::vector<std::int64_t> values) {
  set(std::move(key), {GGUF_TYPE_INT32, std::move(values)});
}

void Metadata::set_reals(std::string key, std::vector<double> values) {
  set(std::move(key), {GGUF_TYPE_FLOAT32, std::move(values)});
}

void Metadata::set_texts(std::string key, std::vector<std::string> values) {
  set(std::move(key), {GGUF_TYPE_STRING, std::move(values)});
}

void Metadata::erase(std::string_view key) {
  entries_.erase(std::string(key));
}

const Metadata::Value* Metadata::find(std::string_view key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? nullptr : &entry->second;
}

bool Metadata::boolean(std::string_view key, bool fallback) const {
  return contains(key) ? get<bool>(key, "a boolean") : fallback;
}

std::int64_t Metadata::integer(std::string_view key) const {
  return get<std::int64_t>(key, "an integer");
}

std::int64_t Metadata::integer(std::string_view key, std::int64_t fallback) const {
  return contains(key) ? integer(key) : fallback;
}

double Metadata::real(std::string_view key) const {
  return get<double>(key, "a floating-point number");
}

double Metadata::real(std::string_view key, double fallback) const {
  return contains(key) ? real(key) : fallback;
}

const std::string& Metadata::text(std::string_view key) const {
  return get<std::string>(key, "a string");
}

std::string Metadata::text(std::string_view key, std::string_view fallback) const {
  return contains(key) ? text(key) : std::string(fallback);
}

const std::vector<std::int64_t>& Metadata::integers(std::string_view key) const {
  return get<std::vector<std::int64_t>>(key, "a list of integers");
}

const std::vector<double>& Metadata::reals(std::string_view key) const {
  return get<std::vector<double>>(key, "a list of floating-point numbers");
}

const std::vector<std::string>& Metadata::texts(std::string_view key) const {
  return get<std::vector<std::string>>(key, "a list of strings");
}

}  // namespace cairn
