#include "weights/hub/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "weights/hub/partial_file.h"

namespace cairn {

FolderLock::FolderLock(const std::filesystem::path& folder, PullObserver& observer) {
  make_folder(folder);
  const std::filesystem::path path = folder / ".lock";
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    fail_to_write(path, errno);
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    return;
  }
  if (errno == EWOULDBLOCK) {
    observer.notice(fmt::format("waiting for another process that writes to {}", folder.string()));
  }
  while (flock(descriptor_, LOCK_EX) != 0) {
    if (const int error = errno; error != EINTR) {
      close(descriptor_);
      fail_to_write(path, error);
    }
  }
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
