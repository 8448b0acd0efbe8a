#include "models/model_reader.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/error.h"

namespace cairn {
namespace {

// Sums of products of two sizes cannot overflow.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 30;

}  // namespace

ModelReader::ModelReader(const ModelFile& file)
    : file_(&file), architecture_(file.metadata().text("general.architecture")) {}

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
  if (value < 1 || value > kLargestSize) {
    reject(fmt::format("{} is {}", name, value));
  }
  return static_cast<std::size_t>(value);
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

std::string ModelReader::text(std::string_view key, std::string_view fallback) const {
  return file_->metadata().text(full_key(key), fallback);
}

const Tensor& ModelReader::tensor(const std::string& name) {
  const Tensor* found = file_->find_tensor(name);
  if (found == nullptr) {
    reject(fmt::format("tensor {} is missing", name));
  }
  used_.insert(found);
  return *found;
}

const Tensor& ModelReader::matrix(const std::string& name, std::size_t columns, std::size_t rows) {
  const Tensor& found = tensor(name);
  if (found.columns() != columns || found.rows() != rows) {
    reject(fmt::format("tensor {} is {} x {}, but the model's settings make it {} x {}", name,
                       found.columns(), found.rows(), columns, rows));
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

std::vector<float> ModelReader::optional_vector(const std::string& name, std::size_t size) {
  return has(name) ? vector(name, size) : std::vector<float>();
}

void ModelReader::skip(std::string_view prefix) {
  for (const Tensor& candidate : file_->tensors()) {
    if (candidate.name.starts_with(prefix)) {
      used_.insert(&candidate);
    }
  }
}

void ModelReader::check_all_used() const {
  for (const Tensor& candidate : file_->tensors()) {
    if (!used_.contains(&candidate)) {
      fail(ErrorCode::kUnsupported,
           "{} has a tensor {:?} that is no part of Cairn's {} architecture; use another GGUF "
           "file of this model",
           file_->path().string(), candidate.name, architecture_);
    }
  }
}

}  // namespace cairn
