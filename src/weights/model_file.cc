#include "weights/model_file.h"

#include <cstdint>
#include <utility>

#include "base/error.h"
#include "weights/gguf_reader.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

struct Split {
  std::int64_t index = 0;
  std::int64_t count = 1;

  bool operator==(const Split&) const = default;
  std::string suffix() const { return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count); }
};

Split split_of(const Metadata& metadata, const fs::path& path) {
  const Split split = {metadata.integer("split.no", 0), metadata.integer("split.count", 1)};
  // Merging parts leaves a count of zero.
  if (split.count == 0 || split.count == 1) {
    return {};
  }
  if (split.index < 0 || split.index >= split.count) {
    fail(ErrorCode::kBadModel, "{} is damaged: split.no is {} of {}; download it again",
         path.string(), split.index, split.count);
  }
  return split;
}

// What the paths of all parts start with.
std::string split_prefix(const fs::path& path, const Split& split) {
  const std::string text = path.string();
  if (!text.ends_with(split.suffix())) {
    fail(ErrorCode::kBadModel,
         "{} is part {} of a model in {} files; rename it to end in {}, so that the others can be "
         "found",
         text, split.index + 1, split.count, split.suffix());
  }
  return text.substr(0, text.size() - split.suffix().size());
}

std::unique_ptr<MappedFile> open_part(const std::string& prefix, const Split& split) {
  const std::string path = prefix + split.suffix();
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    fail(ErrorCode::kNotFound,
         "{} is missing: it is part {} of {}; download every part into the same folder", path,
         split.index + 1, split.count);
  }
  return std::make_unique<MappedFile>(path);
}

}  // namespace

ModelFile::ModelFile(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    fail(ErrorCode::kIo,
         "{} is a folder; give the path of a .gguf file, or convert a folder of safetensors with "
         "`cairn pull FOLDER`",
         path.string());
  }
  auto named_file = std::make_unique<MappedFile>(path);
  GgufContents named = read_gguf(*named_file);
  const Split named_split = split_of(named.metadata, path);
  if (named_split.count == 1) {
    metadata_ = std::move(named.metadata);
    add_part(std::move(named_file), std::move(named.tensors));
    return;
  }

  const std::string prefix = split_prefix(path, named_split);
  for (Split split = {0, named_split.count}; split.index < split.count; ++split.index) {
    std::unique_ptr<MappedFile> file = open_part(prefix, split);
    GgufContents part = read_gguf(*file);
    if (split_of(part.metadata, file->path()) != split) {
      fail(ErrorCode::kBadModel, "{} is not part {} of {}, as its name says; download it again",
           file->path().string(), split.index + 1, split.count);
    }
    if (split.index == 0) {
      metadata_ = std::move(part.metadata);
    }
    add_part(std::move(file), std::move(part.tensors));
  }
  const std::int64_t expected = metadata_.integer("split.tensors.count");
  if (std::cmp_not_equal(tensors_.size(), expected)) {
    fail(ErrorCode::kBadModel,
         "the parts of {} hold {} tensors instead of {}; download them all from one source",
         path.string(), tensors_.size(), expected);
  }
}

void ModelFile::add_part(std::unique_ptr<MappedFile> file, std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    if (!tensor_index_.emplace(tensor.name, tensors_.size()).second) {
      fail(ErrorCode::kBadModel,
           "{} is damaged: the tensor {:?} appears twice; download or convert it again",
           file->path().string(), tensor.name);
    }
    tensors_.push_back(std::move(tensor));
  }
  parts_.push_back(std::move(file));
}

std::size_t ModelFile::size_bytes() const {
  std::size_t bytes = 0;
  for (const auto& part : parts_) {
    bytes += part->bytes().size();
  }
  return bytes;
}

const Tensor* ModelFile::find_tensor(std::string_view name) const {
  const auto entry = tensor_index_.find(name);
  return entry == tensor_index_.end() ? nullptr : &tensors_[entry->second];
}

}  // namespace cairn
