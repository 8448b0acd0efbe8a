#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>

// What std::filesystem cannot tell of a path. A refusal leaves its cause in errno.

namespace cairn {

bool may_read(const std::filesystem::path& path);
bool may_write(const std::filesystem::path& path);

// One of these changes whenever a file is written or replaced.
struct FileVersion {
  std::uint64_t inode = 0;
  std::timespec modified = {};
  std::timespec changed = {};  // Unlike `modified`, no program can set it.
};

std::optional<FileVersion> file_version(const std::filesystem::path& path);

}  // namespace cairn
