#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// A checkpoint's folder as one text, in which "\n==> NAME\n" starts each file. A safetensors file
// that starts with "{" is in shorthand: a line of header and the first bytes of its data.

namespace cairn::fuzz {

using Bundle = std::map<std::string, std::string>;

// It leaves out names that the converter would never open.
Bundle split_bundle(std::string_view text);
std::string join_bundle(const Bundle& bundle);
// Replaces the contents of `folder`.
void unpack_bundle(const Bundle& bundle, const std::filesystem::path& folder);

// A sound checkpoint of each family.
std::vector<std::string> sample_checkpoints();

}  // namespace cairn::fuzz
