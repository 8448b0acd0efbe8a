#pragma once

#include <ggml.h>

#include <cstddef>
#include <span>
#include <string_view>

#include "weights/gguf_writer.h"
#include "weights/metadata.h"

namespace cairn {

// A named mix of weight types, such as Q4_K_M. The mixes are llama.cpp's, so that a tag means the
// same size and quality here as on a downloaded file.
struct Quantization {
  std::string_view tag;
  ggml_type type;         // Of most matrices.
  std::size_t file_type;  // For general.file_type.
};

// Every mix that needs no importance matrix, the largest first.
std::span<const Quantization> quantizations();

// Any letter case. Null when there is no such tag.
const Quantization* find_quantization(std::string_view tag);

// Gives every matrix `type`, or its stand-in where a row is no whole number of blocks. Other
// tensors become F32.
void assign_type(ggml_type type, std::span<TensorPlan> tensors);

// The same for a mix, which spends more bits on some matrices and is recorded in `metadata`.
// `tensors` is a whole model in layer order.
void assign_types(const Quantization& mix, Metadata& metadata, std::span<TensorPlan> tensors);

// Encodes whole rows of `columns` finite values, all equally important. Any thread may call it.
void encode_rows(ggml_type type, std::span<const float> values, std::size_t columns,
                 std::byte* encoded);

}  // namespace cairn
