#include "weights/tensor.h"

#include <cstdint>
#include <cstring>

namespace cairn {
namespace {

// Exact for token ids, which are below 2^24.
template <class Integer>
void decode_integers(const std::byte* encoded, std::span<float> values) {
  for (float& value : values) {
    Integer integer = 0;
    std::memcpy(&integer, encoded, sizeof(integer));
    encoded += sizeof(integer);
    value = static_cast<float>(integer);
  }
}

}  // namespace

void decode_values(ggml_type type, const std::byte* encoded, std::span<float> values) {
  if (type == GGML_TYPE_F32) {
    std::memcpy(values.data(), encoded, values.size_bytes());
  } else if (type == GGML_TYPE_I32) {
    decode_integers<std::int32_t>(encoded, values);
  } else if (type == GGML_TYPE_I64) {
    decode_integers<std::int64_t>(encoded, values);
  } else {
    ggml_get_type_traits(type)->to_float(encoded, values.data(),
                                         static_cast<std::int64_t>(values.size()));
  }
}

std::vector<float> decode_tensor(const Tensor& tensor) {
  std::vector<float> values(tensor.rows() * tensor.columns());
  decode_values(tensor.type, tensor.bytes.data(), values);
  return values;
}

}  // namespace cairn
