#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "support/temporary_folder.h"

// The parsers take paths, so inputs pass through files.

namespace cairn::fuzz {

// A path in a folder that lasts as long as the process.
inline std::filesystem::path scratch_path(const std::filesystem::path& name) {
  static const TemporaryFolder folder;
  return folder / name;
}

// Returns `path`.
inline std::filesystem::path put_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

inline std::string file_bytes(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace cairn::fuzz
