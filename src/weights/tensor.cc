#include "weights/tensor.h"

#include <cstdint>
#include <cstring>

namespace cairn {

void decode_values(ggml_type type, const std::byte* encoded, std::span<float> values) {
  if (type == GGML_TYPE_F32) {
    std::memcpy(values.data(), encoded, values.size_bytes());
    return;
  }
  ggml_get_type_traits(type)->to_float(encoded, values.data(),
                                       static_cast<std::int64_t>(values.size()));
}

std::vector<float> decode_tensor(const Tensor& tensor) {
  std::vector<float> values(tensor.rows() * tensor.columns());
  decode_values(tensor.type, tensor.bytes.data(), values);
  return values;
}

}  // namespace cairn
