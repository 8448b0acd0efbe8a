#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace cairn {

// A file of a repository or of a local folder.
struct ListedFile {
  std::string path;  // Relative, with slashes.
  std::size_t size = 0;
  // The SHA-256 of a large file, or Git's SHA-1 of a small one. Local files have none.
  std::string checksum;

  std::string name() const { return path.substr(path.rfind('/') + 1); }
  bool is_gguf() const;
};

// Whether `path` stays inside a folder, and can be shown and stored without escapes.
bool is_plain_path(std::string_view path);
bool is_checksum(std::string_view text);

}  // namespace cairn
