#pragma once

#include <filesystem>
#include <string_view>

#include "cli/flags.h"

namespace cairn {

// The name in --help of a flag's value that is a file to write. Flags refuses such a file if any
// other flag or variable names it too, or if it is part of a model, so no command can replace one
// of its inputs.
inline constexpr const char* kOutputFile = "OUTFILE";

// Whether a value of this name in --help is a path.
bool is_path_value(std::string_view value_name);

// Throws kInvalidArgument if both are one file: through links too, and whether or not it exists.
void refuse_same_file(const Setting& input, const Setting& output);

// A model's later parts, and files that -hf or a folder stands for, are inputs that no flag names.
// Throws kInvalidArgument if `output` is one.
void refuse_model_as_output(const std::filesystem::path& output);

}  // namespace cairn
