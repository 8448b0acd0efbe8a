#include "base/open_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace cairn {
namespace {

constexpr mode_t kPrivateFile = 0600;

int flags_of(const OpenMode& mode) {
  return O_CLOEXEC | (mode.writes ? O_RDWR | O_CREAT : O_RDONLY) | (mode.must_be_new ? O_EXCL : 0) |
         (mode.appends ? O_APPEND : 0) | (mode.follows_link ? 0 : O_NOFOLLOW) |
         (mode.waits ? 0 : O_NONBLOCK);
}

mode_t permissions_of(const OpenMode& mode) {
  return mode.is_private ? kPrivateFile : 0666;
}

// Calls move_from(done) until `bytes` are done, or it moves none.
template <class Move>
std::optional<std::size_t> transfer(std::size_t bytes, const Move& move_from) {
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t count = move_from(done);
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (count == 0) {
      break;
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
  return done;
}

template <class Move>
bool transfer_all(std::size_t bytes, const Move& move_from) {
  const std::optional<std::size_t> done = transfer(bytes, move_from);
  if (done && *done < bytes) {
    errno = EIO;  // The system gave no cause.
  }
  return done == bytes;
}

bool change_lock(int file, int operation) {
  while (flock(file, operation) != 0) {
    if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

OpenFile::OpenFile(const std::filesystem::path& path, const OpenMode& mode)
    : descriptor_(open(path.c_str(), flags_of(mode), permissions_of(mode))) {}

OpenFile::OpenFile(const Descriptor& folder, const std::string& name, const OpenMode& mode)
    : descriptor_(openat(folder.number(), name.c_str(), flags_of(mode), permissions_of(mode))) {}

OpenFile OpenFile::temporary(std::string& path) {
  Descriptor file(mkstemp(path.data()));
  if (file.is_open()) {
    unlink(path.c_str());
  }
  return OpenFile(std::move(file));
}

std::optional<std::size_t> OpenFile::size() const {
  struct stat status = {};
  if (fstat(number(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return static_cast<std::size_t>(status.st_size);
}

bool OpenFile::is_at(const std::filesystem::path& path) const {
  struct stat held = {};
  struct stat named = {};
  return fstat(number(), &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

std::optional<std::size_t> OpenFile::read(std::span<char> destination) const {
  return transfer(destination.size(), [&](std::size_t done) {
    return ::read(number(), destination.data() + done, destination.size() - done);
  });
}

std::optional<std::size_t> OpenFile::read_at(std::size_t offset,
                                             std::span<char> destination) const {
  return transfer(destination.size(), [&](std::size_t done) {
    return pread(number(), destination.data() + done, destination.size() - done,
                 static_cast<off_t>(offset + done));
  });
}

bool OpenFile::write(std::string_view bytes) const {
  return transfer_all(bytes.size(), [&](std::size_t done) {
    return ::write(number(), bytes.data() + done, bytes.size() - done);
  });
}

bool OpenFile::write_at(std::size_t offset, std::string_view bytes) const {
  return transfer_all(bytes.size(), [&](std::size_t done) {
    return pwrite(number(), bytes.data() + done, bytes.size() - done,
                  static_cast<off_t>(offset + done));
  });
}

bool OpenFile::resize(std::size_t bytes) const {
  return ftruncate(number(), static_cast<off_t>(bytes)) == 0;
}

bool OpenFile::flush() const {
  return fsync(number()) == 0;
}

bool OpenFile::make_private() const {
  return fchmod(number(), kPrivateFile) == 0;
}

OpenFile::Attempt OpenFile::try_lock() const {
  if (change_lock(number(), LOCK_EX | LOCK_NB)) {
    return Attempt::kLocked;
  }
  return errno == EWOULDBLOCK ? Attempt::kBusy : Attempt::kFailed;
}

bool OpenFile::lock() const {
  return change_lock(number(), LOCK_EX);
}

void OpenFile::unlock() const {
  change_lock(number(), LOCK_UN);
}

}  // namespace cairn
