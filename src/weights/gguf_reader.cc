#include "weights/gguf_reader.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "weights/placeholder.h"

namespace cairn {
namespace {

static_assert(std::endian::native == std::endian::little);

// In a large file, a damaged count can pass for the size of the file and still exhaust memory.
// These limits are far above what any model needs.
constexpr std::uint64_t kMaxKeys = std::uint64_t{1} << 16;
constexpr std::uint64_t kMaxTensors = std::uint64_t{1} << 18;
constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 24;
constexpr std::uint64_t kMaxStringBytes = 256 * kMiB;
constexpr std::uint64_t kMaxNameBytes = 1024;
// For all values together. In memory, an element takes up to eight times what it does in the file.
constexpr std::uint64_t kMaxValueBytes = 512 * kMiB;

struct PlacedTensor {
  Tensor tensor;
  std::uint64_t offset = 0;  // From the start of the data section.
  std::uint64_t size = 0;
};

class Reader {
 public:
  explicit Reader(const MappedFile& file) : file_(file), path_(file.path().string()) {}

  GgufContents read() {
    read_magic_and_version();
    const std::uint64_t tensor_count = read_count("the number of tensors", kMaxTensors);
    const std::uint64_t key_count = read_count("the number of keys", kMaxKeys);
    Metadata metadata(path_);
    for (std::uint64_t index = 0; index < key_count; ++index) {
      read_entry(metadata);
    }
    std::vector<PlacedTensor> placed;
    while (placed.size() < tensor_count) {
      placed.push_back(read_tensor());
    }
    std::vector<Tensor> tensors = locate(placed, alignment(metadata));
    file_.release(file_.bytes().first(position_));
    return {std::move(metadata), std::move(tensors)};
  }

 private:
  template <class... Args>
  [[noreturn]] void damaged(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorCode::kBadModel, "{} is damaged: {}; download or convert it again", path_,
         fmt::format(format, std::forward<Args>(args)...));
  }

  [[noreturn]] void truncated(std::string_view inside) const {
    fail(ErrorCode::kBadModel,
         "{} is truncated: it ends after {} bytes, inside {}; download it again", path_,
         file_.bytes().size(), inside);
  }

  std::string_view take(std::uint64_t size) {
    if (size > file_.bytes().size() - position_) {
      truncated("its header");
    }
    const auto* start = reinterpret_cast<const char*>(file_.bytes().data()) + position_;
    position_ += size;
    return {start, size};
  }

  template <class T>
  T read_number() {
    T number;
    const std::string_view bytes = take(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  std::uint64_t read_count(std::string_view what, std::uint64_t limit) {
    const auto count = read_number<std::uint64_t>();
    if (count > limit) {
      damaged("{} is {}, above the limit of {}", what, count, limit);
    }
    return count;
  }

  void count_value_bytes(std::uint64_t bytes) {
    value_bytes_ += bytes;
    if (value_bytes_ > kMaxValueBytes) {
      damaged("its metadata would take more than {} MiB of memory", kMaxValueBytes / kMiB);
    }
  }

  std::string read_name(std::string_view what) {
    const std::string_view name = take(read_count("the length of a name", kMaxNameBytes));
    if (name.empty()) {
      damaged("{} is empty", what);
    }
    if (std::ranges::any_of(name, [](unsigned char byte) { return byte < ' '; })) {
      damaged("{} holds a control character", what);
    }
    return std::string(name);
  }

  void read_magic_and_version() {
    reject_placeholder(file_);
    const std::string_view magic = take(std::min<std::size_t>(4, file_.bytes().size()));
    if (!std::string_view(GGUF_MAGIC).starts_with(magic)) {
      // A safetensors file starts with eight bytes of length and a JSON object.
      if (file_.bytes().size() > 10 && take(6).ends_with("{\"")) {
        fail(ErrorCode::kBadModel,
             "{} is a safetensors file, not a GGUF; convert its folder with `cairn pull FOLDER`",
             path_);
      }
      fail(ErrorCode::kBadModel,
           "{} is not a GGUF file; give the path of a .gguf model, or get one with `cairn pull`",
           path_);
    }
    const auto version = read_number<std::uint32_t>();
    if (version != 0 && (version & 0xFFFFFF) == 0) {
      fail(ErrorCode::kUnsupported, "{} is big-endian; get the little-endian file of this model",
           path_);
    }
    if (version != 2 && version != 3) {
      fail(ErrorCode::kUnsupported,
           "{} has GGUF version {}, and Cairn reads 2 and 3; get another file of this model", path_,
           version);
    }
  }

  template <class Stored, class Held>
  Held read_element() {
    if constexpr (std::is_same_v<Stored, std::string>) {
      const std::string_view text = take(read_count("the length of a string", kMaxStringBytes));
      count_value_bytes(text.size());
      return Held(text);
    } else {
      return static_cast<Held>(read_number<Stored>());
    }
  }

  template <class Stored, class Held>
  Metadata::Data read_data(bool is_array) {
    if (!is_array) {
      return read_element<Stored, Held>();
    }
    const std::uint64_t count = read_count("the length of an array", kMaxElements);
    count_value_bytes(count * sizeof(Held));
    std::vector<Held> elements;
    while (elements.size() < count) {
      elements.push_back(read_element<Stored, Held>());
    }
    return elements;
  }

  Metadata::Data read_data(const std::string& key, std::uint32_t type, bool is_array) {
    switch (type) {
      case GGUF_TYPE_BOOL:
        return is_array ? read_data<std::uint8_t, std::int64_t>(true)
                        : Metadata::Data(read_number<std::uint8_t>() != 0);
      case GGUF_TYPE_UINT8:
        return read_data<std::uint8_t, std::int64_t>(is_array);
      case GGUF_TYPE_INT8:
        return read_data<std::int8_t, std::int64_t>(is_array);
      case GGUF_TYPE_UINT16:
        return read_data<std::uint16_t, std::int64_t>(is_array);
      case GGUF_TYPE_INT16:
        return read_data<std::int16_t, std::int64_t>(is_array);
      case GGUF_TYPE_UINT32:
        return read_data<std::uint32_t, std::int64_t>(is_array);
      case GGUF_TYPE_INT32:
        return read_data<std::int32_t, std::int64_t>(is_array);
      case GGUF_TYPE_UINT64:
      case GGUF_TYPE_INT64:
        return read_data<std::int64_t, std::int64_t>(is_array);
      case GGUF_TYPE_FLOAT32:
        return read_data<float, double>(is_array);
      case GGUF_TYPE_FLOAT64:
        return read_data<double, double>(is_array);
      case GGUF_TYPE_STRING:
        return read_data<std::string, std::string>(is_array);
      case GGUF_TYPE_ARRAY:
        fail(ErrorCode::kUnsupported,
             "{} nests arrays under the key {:?}, which Cairn cannot read; get another file of "
             "this model",
             path_, key);
      default:
        damaged("the key {:?} has the unknown value type {}", key, type);
    }
  }

  void read_entry(Metadata& metadata) {
    std::string key = read_name("a key");
    if (metadata.contains(key)) {
      damaged("the key {:?} appears twice", key);
    }
    auto type = read_number<std::uint32_t>();
    const bool is_array = type == GGUF_TYPE_ARRAY;
    if (is_array) {
      type = read_number<std::uint32_t>();
    }
    Metadata::Data data = read_data(key, type, is_array);
    metadata.set(std::move(key), {static_cast<gguf_type>(type), std::move(data)});
  }

  ggml_type read_tensor_type(const std::string& name) {
    const auto id = read_number<std::uint32_t>();
    // Retired types keep their number and have a block size of zero.
    if (id >= GGML_TYPE_COUNT || ggml_blck_size(static_cast<ggml_type>(id)) == 0) {
      fail(ErrorCode::kUnsupported,
           "{} stores the tensor {:?} in the unknown type id {}; get a file in a standard type, "
           "such as Q4_K_M",
           path_, name, id);
    }
    const auto type = static_cast<ggml_type>(id);
    // Some drafters list token ids.
    const bool lists_tokens = (name == "d2t" || name == "masked_embd_ordering") &&
                              (type == GGML_TYPE_I32 || type == GGML_TYPE_I64);
    if (type != GGML_TYPE_F32 && !lists_tokens && ggml_get_type_traits(type)->to_float == nullptr) {
      fail(ErrorCode::kUnsupported,
           "{} stores the tensor {:?} as {} (type id {}), which is not a weight type; get a file "
           "in a standard type, such as Q4_K_M",
           path_, name, ggml_type_name(type), id);
    }
    return type;
  }

  PlacedTensor read_tensor() {
    Tensor tensor;
    tensor.name = read_name("a tensor's name");
    tensor.file = &file_;
    const auto dimensions = read_number<std::uint32_t>();
    if (dimensions > tensor.shape.size()) {
      damaged("the tensor {:?} has {} dimensions", tensor.name, dimensions);
    }
    std::uint64_t values = 1;
    for (std::size_t& extent : std::span(tensor.shape).first(dimensions)) {
      extent = read_number<std::uint64_t>();
      if (extent == 0) {
        damaged("the tensor {:?} has an extent of zero", tensor.name);
      }
      // The bound leaves room to multiply by the bytes of a value.
      if (__builtin_mul_overflow(values, extent, &values) || values >> 56 != 0) {
        damaged("the tensor {:?} is impossibly large", tensor.name);
      }
    }
    tensor.type = read_tensor_type(tensor.name);
    const auto block = static_cast<std::size_t>(ggml_blck_size(tensor.type));
    if (tensor.columns() % block != 0) {
      damaged("the tensor {:?} has rows of {} values, but {} has blocks of {}", tensor.name,
              tensor.columns(), ggml_type_name(tensor.type), block);
    }
    const std::uint64_t size = values / block * ggml_type_size(tensor.type);
    return {std::move(tensor), read_number<std::uint64_t>(), size};
  }

  std::size_t alignment(const Metadata& metadata) const {
    const Metadata::Value* value = metadata.find(GGUF_KEY_GENERAL_ALIGNMENT);
    if (value == nullptr) {
      return GGUF_DEFAULT_ALIGNMENT;
    }
    const auto bytes = static_cast<std::size_t>(metadata.integer(GGUF_KEY_GENERAL_ALIGNMENT));
    if (value->type != GGUF_TYPE_UINT32 || bytes < 8 || !std::has_single_bit(bytes)) {
      damaged("{} is not a 32-bit power of two of at least 8", GGUF_KEY_GENERAL_ALIGNMENT);
    }
    return bytes;
  }

  std::vector<Tensor> locate(const std::vector<PlacedTensor>& placed, std::size_t boundary) const {
    const std::span<const std::byte> data =
        file_.bytes().subspan(std::min(round_up(position_, boundary), file_.bytes().size()));
    std::vector<Tensor> tensors;
    for (const auto& [tensor, offset, size] : placed) {
      if (offset % boundary != 0) {
        damaged("the tensor {:?} is not aligned to {} bytes", tensor.name, boundary);
      }
      if (offset > data.size() || size > data.size() - offset) {
        truncated(fmt::format("or before the tensor {:?}", tensor.name));
      }
      tensors.push_back(tensor);
      tensors.back().bytes = data.subspan(offset, size);
    }
    reject_overlaps(tensors);
    return tensors;
  }

  void reject_overlaps(const std::vector<Tensor>& tensors) const {
    std::multimap<const std::byte*, const Tensor*> by_address;
    for (const Tensor& tensor : tensors) {
      by_address.emplace(tensor.bytes.data(), &tensor);
    }
    const Tensor* previous = nullptr;
    for (const auto& [address, tensor] : by_address) {
      if (previous != nullptr && address < previous->bytes.data() + previous->bytes.size()) {
        damaged("the tensors {:?} and {:?} overlap", previous->name, tensor->name);
      }
      previous = tensor;
    }
  }

  const MappedFile& file_;
  std::string path_;
  std::size_t position_ = 0;
  std::uint64_t value_bytes_ = 0;
};

}  // namespace

GgufContents read_gguf(const MappedFile& file) {
  return Reader(file).read();
}

}  // namespace cairn
