#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace cairn {

// Stored as cairn.converter.version. It rises when earlier conversions must be made again.
inline constexpr int kConverterVersion = 1;

// Converts a Hugging Face folder (config.json, safetensors, tokenizer.json) to one GGUF file, on
// all cores and in bounded memory. `output` appears only when complete. `progress`, which may be
// empty, gets the bytes of source weights done and in all, on the calling thread.
// Throws kInvalidArgument, kNotFound, kBadModel, kUnsupported or kIo.
void convert_to_gguf(const std::filesystem::path& folder, std::string_view quantization,
                     const std::filesystem::path& output,
                     const std::function<void(std::size_t done, std::size_t total)>& progress);

// The tag in its usual spelling, given any letter case. Throws kInvalidArgument, listing the tags.
std::string canonical_quantization(std::string_view tag);

// Throws what convert_to_gguf would for this config.json, so that a download can stop before the
// weights.
void check_convertible(const std::filesystem::path& config_json);

}  // namespace cairn
