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

constexpr const char* kOwnDescriptors = "/proc/self/fd";
constexpr std::string_view kStagingPrefix = ".cairn-";
constexpr std::string_view kStagingSuffix = ".tmp";

// A file with no name vanishes even when the process is killed. Not every file system has them.
int open_unnamed([[maybe_unused]] int base, [[maybe_unused]] const std::filesystem::path& folder,
                 [[maybe_unused]] mode_t permissions) {
#ifdef O_TMPFILE
  if (access(kOwnDescriptors, X_OK) == 0) {
    return openat(base, folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions);
  }
#endif
  return -1;
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)), folder_(AT_FDCWD), target_(path_) {
  std::error_code error;
  std::filesystem::create_directories(folder_of(path_), error);
  if (error) {
    fail_to_save(path_, error.value());
  }
  create(0666);
}

AtomicFile::AtomicFile(const Descriptor& folder, std::filesystem::path path)
    : path_(std::move(path)), folder_(folder.number()), target_(path_.filename()) {
  create(0600);
}

void AtomicFile::create(unsigned permissions) {
  staging_path_ = folder_of(target_) / fmt::format("{}{}-{:x}{}", kStagingPrefix, getpid(),
                                                   std::random_device()(), kStagingSuffix);
  file_ = OpenFile(Descriptor(open_unnamed(folder_, folder_of(target_), permissions)));
  if (file_.is_open()) {
    return;
  }
  constexpr int kFlags = O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC;
  file_ = OpenFile(Descriptor(openat(folder_, staging_path_.c_str(), kFlags, permissions)));
  if (!file_.is_open()) {
    fail_to_save(path_, errno);
  }
  staged_ = true;
}

bool AtomicFile::is_staging_name(std::string_view name) {
  return name.starts_with(kStagingPrefix) && name.ends_with(kStagingSuffix);
}

AtomicFile::~AtomicFile() {
  file_ = OpenFile();  // Some network file systems cannot remove an open file.
  if (staged_) {
    unlinkat(folder_, staging_path_.c_str(), 0);
  }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (!file_.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()})) {
    fail_to_save(path_, errno);
  }
}

void AtomicFile::commit() {
  if (!file_.flush()) {
    fail_to_save(path_, errno);
  }
  commit_unflushed();
}

void AtomicFile::commit_unflushed() {
  if (!staged_) {
    // A link cannot replace a file, so the last step is always a rename.
    const std::string self = fmt::format("{}/{}", kOwnDescriptors, file_.number());
    if (linkat(AT_FDCWD, self.c_str(), folder_, staging_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_to_save(path_, errno);
    }
    staged_ = true;
  }
  if (renameat(folder_, staging_path_.c_str(), folder_, target_.c_str()) != 0) {
    fail_to_save(path_, errno);
  }
  staged_ = false;
}

void fail_to_save(const std::filesystem::path& path, int error) {
  const bool out_of_room = error == ENOSPC || error == EDQUOT || error == EFBIG;
  fail(ErrorCode::kIo, "cannot write {}: {}; {}", path.string(),
       std::generic_category().message(error),
       out_of_room ? "free some disk space or choose another disk, then try again"
                   : "check the path and its permissions");
}

}  // namespace cairn
