#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "weights/metadata.h"
#include "weights/tensor.h"

namespace cairn {

// A checked, memory-mapped GGUF model, in one file or split over several. It is immutable, so any
// thread may read it. It must outlive every Tensor taken from it.
class ModelFile {
 public:
  // `path` may name any part. Throws kNotFound, kIo, kBadModel or kUnsupported.
  explicit ModelFile(const std::filesystem::path& path);

  // The first part, which holds the metadata.
  const std::filesystem::path& path() const { return parts_.front()->path(); }
  // In order. One may hold no tensor.
  const std::vector<std::unique_ptr<MappedFile>>& parts() const { return parts_; }
  std::size_t size_bytes() const;
  const Metadata& metadata() const { return metadata_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const Tensor* find_tensor(std::string_view name) const;

 private:
  void add_part(std::unique_ptr<MappedFile> file, std::vector<Tensor> tensors);

  std::vector<std::unique_ptr<MappedFile>> parts_;
  Metadata metadata_;
  std::vector<Tensor> tensors_;
  std::map<std::string, std::size_t, std::less<>> tensor_index_;
};

}  // namespace cairn
