#pragma once

#include <ggml.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace cairn {

// One tensor of a checkpoint. Its bytes lie inside its file, and need not be aligned.
struct StoredTensor {
  std::string dtype;
  std::optional<ggml_type> type;   // Set for F32, F16 and BF16; `bytes` then matches the shape.
  std::vector<std::size_t> shape;  // Outermost first, as in PyTorch.
  std::span<const std::byte> bytes;
  const MappedFile* file = nullptr;
};

// The checked tensors of a folder's model.safetensors, or of the shards that its index names.
// It is immutable, and must outlive every StoredTensor taken from it.
class Safetensors {
 public:
  // Throws kNotFound, kIo or kBadModel.
  explicit Safetensors(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

 private:
  void add_file(const std::filesystem::path& path);

  std::filesystem::path folder_;
  std::vector<std::unique_ptr<MappedFile>> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace cairn
