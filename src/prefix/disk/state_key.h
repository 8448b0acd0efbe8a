#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kv/cache_layout.h"
#include "program/program.h"
#include "weights/model_file.h"

// Each function returns a SHA-256, as bytes.

namespace cairn {

// Of the content of the model's files. That is slow, so it is remembered in the folder `memory`
// until a file changes; a `memory` that is empty or unusable only costs time. Throws kIo.
std::string model_digest(const ModelFile& file, const std::filesystem::path& memory);

// The same, with the files of any drafter whose cache `program` keeps beside the model's.
std::string weights_digest(const ModelFile& file, const Program& program,
                           const std::filesystem::path& memory);

// Of the tokens' texts, in order. Slot files hold it, so it can never change.
std::string vocabulary_digest(const Metadata& metadata);

// Of samples of the C library's functions that kernels call, whose last bits differ between
// releases.
std::string math_library_digest();

// Of everything but the tokens that decides a state's bits. `device` is Backend::description().
std::string state_key(std::string_view model_digest, const Program& program,
                      const CacheLayout& layout, std::string_view device);

}  // namespace cairn
