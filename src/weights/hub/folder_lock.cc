#include "weights/hub/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "weights/hub/partial_file.h"

namespace cairn {
namespace {

void wait_for_lock(int descriptor, const std::filesystem::path& path, PullObserver& observer) {
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
    return;
  }
  if (errno == EWOULDBLOCK) {
    observer.notice(
        fmt::format("waiting for another process that writes to {}", path.parent_path().string()));
  }
  while (flock(descriptor, LOCK_EX) != 0) {
    if (const int error = errno; error != EINTR) {
      close(descriptor);
      fail_to_write(path, error);
    }
  }
}

bool is_still_at(int descriptor, const std::filesystem::path& path) {
  struct stat held{};
  struct stat named{};
  return fstat(descriptor, &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder, PullObserver& observer)
    : path_(folder / ".lock") {
  // The holder may have removed the folder, and a lock on a deleted file keeps nobody out.
  constexpr int kMostTries = 100;
  for (int tries = 0; tries < kMostTries; ++tries) {
    make_folder(folder);
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor_ >= 0) {
      wait_for_lock(descriptor_, path_, observer);
      if (is_still_at(descriptor_, path_)) {
        return;
      }
      close(descriptor_);
    } else if (errno != ENOENT) {
      fail_to_write(path_, errno);
    }
  }
  fail_to_write(path_, ENOENT);
}

void FolderLock::remove_folder() const {
  unlink(path_.c_str());
  rmdir(path_.parent_path().c_str());
}

FolderLock::~FolderLock() {
  close(descriptor_);
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail_to_write(folder, error.value());
  }
}

}  // namespace cairn
