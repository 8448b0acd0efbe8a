#include "base/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
constexpr mode_t kPrivateFolder = 0700;

}  // namespace

void fail_to(const char* action, const fs::path& path, int error) {
  const bool is_shortage = error == EMFILE || error == ENFILE || error == ENOMEM;
  fail(is_shortage ? ErrorCode::kOutOfMemory : ErrorCode::kIo, "cannot {} {}: {}", action,
       path.string(), std::generic_category().message(error));
}

Folder Folder::existing(const fs::path& path) {
  Descriptor folder(open(path.c_str(), kFolderFlags));
  if (!folder.is_open()) {
    fail_to("open the folder", path, errno);
  }
  return {std::move(folder), path};
}

Folder Folder::created(const fs::path& path) {
  fs::path partial;
  for (const fs::path& part : path) {
    partial /= part;
    if (access(partial.c_str(), F_OK) != 0 && mkdir(partial.c_str(), kPrivateFolder) != 0 &&
        errno != EEXIST) {
      fail_to("create the folder", partial, errno);
    }
  }
  return existing(path);
}

Folder Folder::private_child(const std::string& name) const {
  const fs::path path = path_ / name;
  if (mkdirat(descriptor_.number(), name.c_str(), kPrivateFolder) != 0 && errno != EEXIST) {
    fail_to("create the folder", path, errno);
  }
  Descriptor child(openat(descriptor_.number(), name.c_str(), kFolderFlags | O_NOFOLLOW));
  struct stat status = {};
  if (!child.is_open() || fstat(child.number(), &status) != 0) {
    fail_to("open, without following a link, the folder", path, errno);
  }
  if (status.st_uid != geteuid()) {
    fail(ErrorCode::kIo, "{} belongs to another user; choose a folder of your own", path.string());
  }
  if ((status.st_mode & 077) != 0 && fchmod(child.number(), kPrivateFolder) != 0) {
    fail_to("keep other users out of", path, errno);
  }
  return {std::move(child), path};
}

std::vector<std::string> Folder::names() const {
  // A listing has a position, so each needs a descriptor of its own.
  const int own = openat(descriptor_.number(), ".", kFolderFlags);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(own < 0 ? nullptr : fdopendir(own), closedir);
  if (!listing) {
    const Descriptor unused(own);
    fail_to("list", path_, errno);
  }
  std::vector<std::string> names;
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_type == DT_REG || (entry->d_type == DT_UNKNOWN && facts(entry->d_name))) {
      names.emplace_back(entry->d_name);
    }
  }
  return names;
}

std::optional<FileFacts> Folder::facts(const std::string& name) const {
  struct stat status = {};
  if (fstatat(descriptor_.number(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return FileFacts{static_cast<std::size_t>(status.st_size),
                   status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

bool Folder::is_taken(const std::string& name) const {
  struct stat status = {};
  return fstatat(descriptor_.number(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         !S_ISREG(status.st_mode);
}

OpenFile Folder::open_regular(const std::string& name, bool writes) const {
  // A pipe in a file's place must not hang the caller.
  OpenFile file(descriptor_, name,
                {.writes = writes, .is_private = true, .follows_link = false, .waits = false});
  if (!file.is_open()) {
    if (errno == ENOENT) {
      fail(ErrorCode::kNotFound, "{} is missing", (path_ / name).string());
    }
    fail_to("open", path_ / name, errno);
  }
  if (!file.size()) {
    fail(ErrorCode::kIo, "{} is not a regular file", (path_ / name).string());
  }
  return file;
}

OpenFile Folder::open_to_read(const std::string& name) const {
  return open_regular(name, /*writes=*/false);
}

OpenFile Folder::open_to_update(const std::string& name) const {
  return open_regular(name, /*writes=*/true);
}

AtomicFile Folder::replace(const std::string& name) const {
  return {descriptor_, path_ / name};
}

void Folder::remove(const std::string& name) const {
  if (unlinkat(descriptor_.number(), name.c_str(), 0) != 0 && errno != ENOENT) {
    fail_to("remove", path_ / name, errno);
  }
}

void Folder::touch(const std::string& name) const {
  // The kernel's own time stamps are too coarse to order the uses of a burst.
  timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  const std::array times = {now, now};
  utimensat(descriptor_.number(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace cairn
