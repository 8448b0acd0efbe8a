#include "models/model_reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <variant>

#include "base/error.h"

namespace cairn {
namespace {

// Sums of products of two sizes cannot overflow.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 30;

using Shape = decltype(Tensor::shape);

std::string describe(const Shape& shape) {
  std::span<const std::size_t> extents = shape;
  while (extents.size() > 2 && extents.back() == 1) {
    extents = extents.first(extents.size() - 1);
  }
  return fmt::format("{}", fmt::join(extents, " x "));
}

}  // namespace

ModelReader::ModelReader(const ModelFile& file)
    : file_(&file), architecture_(file.metadata().text("general.architecture")) {
  for (const Tensor& tensor : file.tensors()) {
    unused_.insert(tensor.name);
  }
}

std::string ModelReader::full_key(std::string_view key) const {
  return fmt::format("{}.{}", architecture_, key);
}

void ModelReader::reject(std::string_view problem) const {
  fail(ErrorCode::kBadModel, "{} is damaged: {}; download or convert it again",
       file_->path().string(), problem);
}

std::size_t ModelReader::size(std::string_view key, std::optional<std::size_t> fallback) const {
  const std::string name = full_key(key);
  const std::int64_t value =
      fallback ? file_->metadata().integer(name, static_cast<std::int64_t>(*fallback))
               : file_->metadata().integer(name);
  return checked_size(name, value);
}

std::size_t ModelReader::checked_size(const std::string& name, std::int64_t value) const {
  if (value < 1 || value > kLargestSize) {
    reject(fmt::format("{} is {}", name, value));
  }
  return static_cast<std::size_t>(value);
}

std::optional<std::int64_t> ModelReader::listed(const std::string& name, std::size_t layer) const {
  const Metadata::Value* value = file_->metadata().find(name);
  const auto* list =
      value != nullptr ? std::get_if<std::vector<std::int64_t>>(&value->data) : nullptr;
  if (list == nullptr) {
    return std::nullopt;
  }
  if (layer >= list->size()) {
    reject(fmt::format("{} has no entry for layer {}", name, layer));
  }
  return (*list)[layer];
}

std::size_t ModelReader::size_in_layer(std::string_view key, std::size_t layer,
                                       std::optional<std::size_t> fallback) const {
  const std::string name = full_key(key);
  const std::optional<std::int64_t> entry = listed(name, layer);
  return entry ? checked_size(fmt::format("{} of layer {}", name, layer), *entry)
               : size(key, fallback);
}

std::size_t ModelReader::window(std::size_t layer, std::optional<std::size_t> period) const {
  constexpr std::string_view kWindow = "attention.sliding_window";
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const std::optional<std::int64_t> flag = listed(full_key(kPattern), layer);
  const bool slides = flag ? *flag != 0 : (layer + 1) % size(kPattern, period) != 0;
  if (!slides) {
    return 0;
  }
  return period ? count(kWindow) : size(kWindow);
}

std::size_t ModelReader::count(std::string_view key) const {
  return file_->metadata().integer(full_key(key), 0) == 0 ? 0 : size(key);
}

double ModelReader::positive(std::string_view key, std::optional<double> fallback) const {
  const std::string name = full_key(key);
  const double value = fallback ? file_->metadata().real(name, 0) : file_->metadata().real(name);
  if (value == 0 && fallback) {
    return *fallback;
  }
  if (!std::isfinite(value) || value <= 0) {
    reject(fmt::format("{} is {}", name, value));
  }
  return value;
}

std::vector<std::uint64_t> ModelReader::numbers(std::string_view key) const {
  const std::string name = full_key(key);
  if (!file_->metadata().contains(name)) {
    return {};
  }
  const std::vector<std::int64_t>& list = file_->metadata().integers(name);
  if (std::ranges::any_of(list, [](std::int64_t value) { return value < 0; })) {
    reject(fmt::format("{} holds a negative number", name));
  }
  return {list.begin(), list.end()};
}

std::string ModelReader::text(std::string_view key, std::string_view fallback) const {
  return file_->metadata().text(full_key(key), fallback);
}

const Tensor& ModelReader::tensor(const std::string& name) {
  const Tensor* found = file_->find_tensor(name);
  if (found == nullptr) {
    reject(fmt::format("tensor {} is missing", name));
  }
  unused_.erase(name);
  return *found;
}

const Tensor& ModelReader::matrix(const std::string& name, std::size_t columns, std::size_t rows) {
  return matrices(name, columns, rows, 1);
}

const Tensor& ModelReader::matrices(const std::string& name, std::size_t columns, std::size_t rows,
                                    std::size_t count) {
  const Tensor& found = tensor(name);
  if (const Shape expected = {columns, rows, count, 1}; found.shape != expected) {
    reject(fmt::format("tensor {} is {}, but the model's settings make it {}", name,
                       describe(found.shape), describe(expected)));
  }
  return found;
}

std::vector<float> ModelReader::vector(const std::string& name, std::size_t size) {
  std::vector<float> values = decode_tensor(matrix(name, size, 1));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    reject(fmt::format("tensor {} holds a value that is no finite number", name));
  }
  return values;
}

std::vector<float> ModelReader::taps(const std::string& name, std::size_t count,
                                     std::size_t channels) {
  const std::vector<float> values = decode_tensor(matrix(name, count, channels));
  std::vector<float> transposed(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    transposed[index % count * channels + index / count] = values[index];
  }
  return transposed;
}

std::vector<float> ModelReader::optional_vector(const std::string& name, std::size_t size) {
  return has(name) ? vector(name, size) : std::vector<float>();
}

void ModelReader::skip(std::string_view prefix) {
  auto name = unused_.lower_bound(prefix);
  while (name != unused_.end() && name->starts_with(prefix)) {
    name = unused_.erase(name);
  }
}

void ModelReader::check_all_used() const {
  for (const Tensor& candidate : file_->tensors()) {
    if (unused_.contains(candidate.name)) {
      fail(ErrorCode::kUnsupported,
           "{} has a tensor {:?} that is no part of Cairn's {} architecture; use another GGUF "
           "file of this model",
           file_->path().string(), candidate.name, architecture_);
    }
  }
}

}  // namespace cairn
