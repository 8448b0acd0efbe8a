#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

constexpr mode_t kPermissions = 0666;
constexpr const char* kOwnDescriptors = "/proc/self/fd";

// A file with no name vanishes even when the process is killed. Not every file system has them.
int open_unnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access(kOwnDescriptors, X_OK) == 0) {
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kPermissions);
  }
#endif
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  const std::filesystem::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail_with(error.value());
  }
  staging_path_ = folder / fmt::format(".cairn-{}-{:x}.tmp", getpid(), std::random_device()());
  descriptor_ = open_unnamed(folder);
  if (descriptor_ >= 0) {
    return;
  }
  descriptor_ = open(staging_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kPermissions);
  if (descriptor_ < 0) {
    fail_with(errno);
  }
  staged_ = true;
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (staged_) {
    unlink(staging_path_.c_str());
  }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      fail_with(errno);
    }
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0) {
    fail_with(errno);
  }
  if (!staged_) {
    // A link cannot replace a file, so the last step is always a rename.
    const std::string self = fmt::format("{}/{}", kOwnDescriptors, descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, staging_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_with(errno);
    }
    staged_ = true;
  }
  if (rename(staging_path_.c_str(), path_.c_str()) != 0) {
    fail_with(errno);
  }
  staged_ = false;
}

void AtomicFile::fail_with(int error) const {
  const bool out_of_room = error == ENOSPC || error == EDQUOT || error == EFBIG;
  fail(ErrorCode::kIo, "cannot write {}: {}; {}", path_.string(),
       std::generic_category().message(error),
       out_of_room ? "free some disk space or choose another disk, then try again"
                   : "check the path and its permissions");
}

}  // namespace cairn
