#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "weights/model_file.h"

namespace cairn {

// Reads an architecture's settings and tensors, and throws kBadModel unless they are as expected.
// Keys are given without the architecture's prefix.
class ModelReader {
 public:
  explicit ModelReader(const ModelFile& file);

  const std::string& architecture() const { return architecture_; }

  // A size from 1 up.
  std::size_t size(std::string_view key, std::optional<std::size_t> fallback = {}) const;
  // The same, from one value for all layers or a list with one for each.
  std::size_t size_in_layer(std::string_view key, std::size_t layer,
                            std::optional<std::size_t> fallback = {}) const;
  // A size, or 0 when it is absent or 0.
  std::size_t count(std::string_view key) const;
  // A finite number above 0. With a fallback, 0 counts as absent.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  // A layer's attention window, or 0. The pattern is a list of flags, or else every period-th layer
  // has no window. Without a `period` for files that lack it, both settings must be there.
  std::size_t window(std::size_t layer, std::optional<std::size_t> period = {}) const;
  // A list of numbers from 0 up. It is empty when absent.
  std::vector<std::uint64_t> numbers(std::string_view key) const;
  std::string text(std::string_view key, std::string_view fallback) const;

  bool has(const std::string& tensor) const { return file_->find_tensor(tensor) != nullptr; }
  const Tensor& tensor(const std::string& name);
  const Tensor& matrix(const std::string& name, std::size_t columns, std::size_t rows);
  const Tensor& matrices(const std::string& name, std::size_t columns, std::size_t rows,
                         std::size_t count);
  std::vector<float> vector(const std::string& name, std::size_t size);
  // A convolution's weights, as [tap][channel].
  std::vector<float> taps(const std::string& name, std::size_t count, std::size_t channels);
  // Empty when the tensor is absent.
  std::vector<float> optional_vector(const std::string& name, std::size_t size);

  // Marks the tensors whose names start with `prefix` as deliberately unused.
  void skip(std::string_view prefix);
  // Throws kUnsupported for a tensor that nothing took: running without it would mislead.
  void check_all_used() const;

  [[noreturn]] void reject(std::string_view problem) const;

 private:
  std::string full_key(std::string_view key) const;
  std::size_t checked_size(const std::string& name, std::int64_t value) const;
  // The layer's entry if the key holds a list.
  std::optional<std::int64_t> listed(const std::string& name, std::size_t layer) const;

  const ModelFile* file_;
  std::string architecture_;
  std::set<std::string_view> unused_;  // Tensors, by name.
};

}  // namespace cairn
