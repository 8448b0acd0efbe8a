#include "weights/convert/safetensors.h"

#include <cstdint>
#include <cstring>
#include <set>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "weights/convert/json_value.h"
#include "weights/placeholder.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

// The format's own limit.
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;

[[noreturn]] void damaged(const MappedFile& file, std::string_view problem) {
  fail(ErrorCode::kBadModel, "{} is damaged: {}; download it again", file.path().string(), problem);
}

[[noreturn]] void truncated(const MappedFile& file, std::string_view inside) {
  fail(ErrorCode::kBadModel,
       "{} is truncated: it ends after {} bytes, inside {}; download it again",
       file.path().string(), file.bytes().size(), inside);
}

std::set<std::string> file_names(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(folder / "model.safetensors", ignored)) {
    return {"model.safetensors"};
  }
  const JsonValue index = JsonValue::read_if_present(folder / "model.safetensors.index.json");
  if (!index.present()) {
    fail(ErrorCode::kNotFound,
         "{} has neither model.safetensors nor model.safetensors.index.json; download the weights "
         "in safetensors format",
         folder.string());
  }
  std::set<std::string> names;
  index["weight_map"].for_each_member([&](const std::string& /*tensor*/, const JsonValue& shard) {
    if (shard.text().find('/') != std::string::npos) {
      shard.reject("the name of a file in the same folder");
    }
    if (names.insert(shard.text()).second && !fs::exists(folder / shard.text(), ignored)) {
      fail(ErrorCode::kNotFound, "{} lacks the shard {:?}; download every shard into the folder",
           folder.string(), shard.text());
    }
  });
  return names;
}

std::string_view header_text(const MappedFile& file) {
  reject_placeholder(file);
  std::uint64_t size = 0;
  if (file.bytes().size() < sizeof size) {
    truncated(file, "its header");
  }
  std::memcpy(&size, file.bytes().data(), sizeof size);
  if (size > kMaxHeaderBytes) {
    damaged(file, "it does not start with a safetensors header");
  }
  if (size > file.bytes().size() - sizeof size) {
    truncated(file, "its header");
  }
  return text_of(file).substr(sizeof size, size);
}

std::optional<ggml_type> float_type(std::string_view dtype) {
  if (dtype == "F32") {
    return GGML_TYPE_F32;
  }
  if (dtype == "F16") {
    return GGML_TYPE_F16;
  }
  return dtype == "BF16" ? std::optional(GGML_TYPE_BF16) : std::nullopt;
}

bool size_matches_shape(const StoredTensor& tensor) {
  std::size_t bytes = ggml_type_size(*tensor.type);
  for (const std::size_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      return false;
    }
  }
  return bytes == tensor.bytes.size();
}

StoredTensor read_entry(const MappedFile& file, std::span<const std::byte> data,
                        const std::string& name, const JsonValue& entry) {
  StoredTensor tensor;
  tensor.file = &file;
  tensor.dtype = entry["dtype"].text();
  tensor.type = float_type(tensor.dtype);
  for (const JsonValue& extent : entry["shape"].elements()) {
    tensor.shape.push_back(extent.count());
  }
  const std::vector<JsonValue> offsets = entry["data_offsets"].elements();
  if (offsets.size() != 2 || offsets[0].count() > offsets[1].count()) {
    entry["data_offsets"].reject("a start and an end");
  }
  if (offsets[1].count() > data.size()) {
    truncated(file, fmt::format("or before the tensor {:?}", name));
  }
  tensor.bytes = data.first(offsets[1].count()).subspan(offsets[0].count());
  if (tensor.type && !size_matches_shape(tensor)) {
    damaged(file, fmt::format("the size of the tensor {:?} does not match its shape", name));
  }
  return tensor;
}

}  // namespace

Safetensors::Safetensors(const fs::path& folder) : folder_(folder) {
  for (const std::string& name : file_names(folder)) {
    add_file(folder / name);
  }
}

void Safetensors::add_file(const fs::path& path) {
  const MappedFile& file = *files_.emplace_back(std::make_unique<MappedFile>(path));
  const std::string_view text = header_text(file);
  const auto data = file.bytes().subspan(sizeof(std::uint64_t) + text.size());
  const JsonValue header = JsonValue::parse(text, "the header of " + path.string());
  std::multimap<const std::byte*, std::size_t> extents;
  header.for_each_member([&](const std::string& name, const JsonValue& entry) {
    if (name == "__metadata__") {
      return;
    }
    const auto [stored, is_new] = tensors_.emplace(name, read_entry(file, data, name, entry));
    if (!is_new) {
      damaged(file, fmt::format("the tensor {:?} is also in another shard", name));
    }
    if (const auto bytes = stored->second.bytes; !bytes.empty()) {
      extents.emplace(bytes.data(), bytes.size());
    }
  });
  const std::byte* previous_end = data.data();
  for (const auto& [start, size] : extents) {
    if (start < previous_end) {
      damaged(file, "two of its tensors overlap");
    }
    previous_end = start + size;
  }
}

}  // namespace cairn
