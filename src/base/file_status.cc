#include "base/file_status.h"

#include <sys/stat.h>
#include <unistd.h>

namespace cairn {

bool may_read(const std::filesystem::path& path) {
  return access(path.c_str(), R_OK) == 0;
}

bool may_write(const std::filesystem::path& path) {
  return access(path.c_str(), W_OK) == 0;
}

std::optional<FileVersion> file_version(const std::filesystem::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    return std::nullopt;
  }
  return FileVersion{status.st_ino, status.st_mtim, status.st_ctim};
}

}  // namespace cairn
