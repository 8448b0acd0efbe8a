#include "weights/gguf_writer.h"

#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

template <class Stored, class Number>
void put(std::string& header, Number number) {
  const auto stored = static_cast<Stored>(number);
  header.append(reinterpret_cast<const char*>(&stored), sizeof stored);
}

void put_text(std::string& header, std::string_view text) {
  put<std::uint64_t>(header, text.size());
  header += text;
}

void put_element(std::string& header, gguf_type /*type*/, bool value) {
  put<std::uint8_t>(header, value);
}

void put_element(std::string& header, gguf_type type, std::int64_t value) {
  switch (type) {
    case GGUF_TYPE_BOOL:
    case GGUF_TYPE_UINT8:
    case GGUF_TYPE_INT8:
      return put<std::uint8_t>(header, value);
    case GGUF_TYPE_UINT16:
    case GGUF_TYPE_INT16:
      return put<std::uint16_t>(header, value);
    case GGUF_TYPE_UINT32:
    case GGUF_TYPE_INT32:
      return put<std::uint32_t>(header, value);
    default:
      return put<std::uint64_t>(header, value);
  }
}

void put_element(std::string& header, gguf_type type, double value) {
  if (type == GGUF_TYPE_FLOAT32) {
    put<float>(header, value);
  } else {
    put<double>(header, value);
  }
}

void put_element(std::string& header, gguf_type /*type*/, const std::string& value) {
  put_text(header, value);
}

template <class T>
void put_value(std::string& header, gguf_type type, const T& value) {
  put<std::uint32_t>(header, type);
  put_element(header, type, value);
}

template <class T>
void put_value(std::string& header, gguf_type type, const std::vector<T>& values) {
  put<std::uint32_t>(header, GGUF_TYPE_ARRAY);
  put<std::uint32_t>(header, type);
  put<std::uint64_t>(header, values.size());
  for (const T& value : values) {
    put_element(header, type, value);
  }
}

void put_tensor(std::string& header, const TensorPlan& tensor, std::size_t offset) {
  std::span<const std::size_t> extents = tensor.shape;
  while (extents.size() > 1 && extents.back() == 1) {
    extents = extents.first(extents.size() - 1);
  }
  put_text(header, tensor.name);
  put<std::uint32_t>(header, extents.size());
  for (const std::size_t extent : extents) {
    put<std::uint64_t>(header, extent);
  }
  put<std::uint32_t>(header, tensor.type);
  put<std::uint64_t>(header, offset);
}

}  // namespace

std::size_t TensorPlan::row_bytes() const {
  return ggml_row_size(type, static_cast<std::int64_t>(columns()));
}

GgufWriter::GgufWriter(const std::filesystem::path& path, const Metadata& metadata,
                       std::span<const TensorPlan> tensors)
    : file_(path),
      alignment_(static_cast<std::size_t>(
          metadata.integer(GGUF_KEY_GENERAL_ALIGNMENT, GGUF_DEFAULT_ALIGNMENT))) {
  std::string header = GGUF_MAGIC;
  put<std::uint32_t>(header, 3);
  put<std::uint64_t>(header, tensors.size());
  put<std::uint64_t>(header, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    put_text(header, key);
    std::visit([&](const auto& data) { put_value(header, value.type, data); }, value.data);
  }
  std::size_t offset = 0;
  for (const TensorPlan& tensor : tensors) {
    put_tensor(header, tensor, offset);
    sizes_.push_back(tensor.rows() * tensor.row_bytes());
    offset += round_up(sizes_.back(), alignment_);
  }
  file_.write(std::as_bytes(std::span(header)));
  pad(header.size());
}

void GgufWriter::append(std::span<const std::byte> bytes) {
  ensure(current_ < sizes_.size() && bytes.size() <= sizes_[current_] - written_,
         "data fits the planned tensor");
  file_.write(bytes);
  written_ += bytes.size();
  if (written_ == sizes_[current_]) {
    pad(written_);
    written_ = 0;
    ++current_;
  }
}

void GgufWriter::commit() {
  ensure(current_ == sizes_.size(), "every planned tensor is written");
  file_.commit();
}

void GgufWriter::pad(std::size_t written) {
  file_.write(std::vector<std::byte>(round_up(written, alignment_) - written));
}

}  // namespace cairn
