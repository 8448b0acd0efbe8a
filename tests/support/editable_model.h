#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "weights/gguf_writer.h"
#include "weights/model_file.h"

namespace cairn {

// A GGUF file's contents in memory, for tests that derive one model from another.
struct EditableModel {
  struct Entry {
    TensorPlan plan;
    std::vector<std::byte> bytes;
  };
  using Formula = std::function<float(std::size_t row, std::size_t column)>;

  EditableModel() = default;
  explicit EditableModel(const ModelFile& file);

  // Each replaces any tensor of that name.
  void set(const TensorPlan& plan, std::span<const std::byte> bytes);
  void set(const std::string& name, std::size_t columns, std::size_t rows, const Formula& formula,
           ggml_type type = GGML_TYPE_F32);
  // Keeps the tensor's shape.
  void fill(const std::string& name, const Formula& formula);

  // Returns `path`.
  std::filesystem::path write(const std::filesystem::path& path) const;

  Metadata metadata;
  std::map<std::string, Entry> tensors;
};

}  // namespace cairn
