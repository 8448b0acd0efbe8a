#include "weights/hub/folder_lock.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "weights/hub/partial_file.h"

namespace cairn {
namespace {

void wait_for_lock(const OpenFile& file, const std::filesystem::path& path,
                   PullObserver& observer) {
  const OpenFile::Attempt attempt = file.try_lock();
  if (attempt == OpenFile::Attempt::kBusy) {
    observer.notice(
        fmt::format("waiting for another process that writes to {}", path.parent_path().string()));
  }
  if (attempt != OpenFile::Attempt::kLocked && !file.lock()) {
    fail_to_write(path, errno);
  }
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder, PullObserver& observer)
    : path_(folder / ".lock") {
  // The holder may have removed the folder, and a lock on a deleted file keeps nobody out.
  constexpr int kMostTries = 100;
  for (int tries = 0; tries < kMostTries; ++tries) {
    make_folder(folder);
    OpenFile file(path_, {.writes = true, .follows_link = false});
    if (file.is_open()) {
      wait_for_lock(file, path_, observer);
      if (file.is_at(path_)) {
        file_ = std::move(file);
        return;
      }
    } else if (errno != ENOENT) {
      fail_to_write(path_, errno);
    }
  }
  fail_to_write(path_, ENOENT);
}

void FolderLock::remove_folder() const {
  std::error_code stays;
  std::filesystem::remove(path_, stays);
  // Not a link to a folder, which would go whatever the folder held.
  if (!std::filesystem::is_symlink(path_.parent_path(), stays)) {
    std::filesystem::remove(path_.parent_path(), stays);
  }
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail_to_write(folder, error.value());
  }
}

}  // namespace cairn
