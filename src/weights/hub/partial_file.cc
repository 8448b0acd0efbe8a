#include "weights/hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

constexpr const char* kFullDiskRemedy =
    "free some space or point XDG_CACHE_HOME at another disk, then try again";

Digest start_digest(const ListedFile& file) {
  if (file.checksum.size() == 64) {
    return Digest(Digest::Algorithm::kSha256);
  }
  Digest digest(Digest::Algorithm::kSha1);
  digest.add(fmt::format("blob {}{}", file.size, '\0'));
  return digest;
}

}  // namespace

void fail_to_write(const std::filesystem::path& path, int error) {
  const std::string reason = std::generic_category().message(error);
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) {
    fail(ErrorCode::kIo, "the disk is full: cannot write {}: {}; {}", path.string(), reason,
         kFullDiskRemedy);
  }
  fail(ErrorCode::kIo, "cannot write {}: {}; check its permissions, or set XDG_CACHE_HOME",
       path.string(), reason);
}

PartialFile::PartialFile(ListedFile file, std::filesystem::path destination)
    : file_(std::move(file)),
      destination_(std::move(destination)),
      path_(destination_.string() + ".part"),
      digest_(start_digest(file_)) {
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);
  try {
    read_existing();
    std::error_code unknown;
    const auto space = std::filesystem::space(path_, unknown);
    // Some network file systems report no capacity at all.
    if (!unknown && space.capacity > 0 && space.available < file_.size - size_) {
      fail(ErrorCode::kIo, "the disk is too full: {} needs {} MiB more, but {} has {} MiB; {}",
           file_.name(), ((file_.size - size_) >> 20) + 1, path_.parent_path().string(),
           space.available >> 20, kFullDiskRemedy);
    }
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

PartialFile::~PartialFile() {
  close(descriptor_);
}

void PartialFile::read_existing() {
  std::string buffer(std::size_t{1} << 20, '\0');
  while (const ssize_t count = read(descriptor_, buffer.data(), buffer.size())) {
    check(count > 0 || errno == EINTR);
    if (count > 0) {
      digest_.add(std::string_view(buffer).substr(0, static_cast<std::size_t>(count)));
      size_ += static_cast<std::size_t>(count);
    }
  }
  if (size_ > file_.size) {
    restart();
  }
}

void PartialFile::append(std::string_view bytes) {
  digest_.add(bytes);
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    check(count >= 0 || errno == EINTR);
    bytes.remove_prefix(count > 0 ? static_cast<std::size_t>(count) : 0);
  }
}

void PartialFile::restart() {
  check(ftruncate(descriptor_, 0) == 0);
  digest_ = start_digest(file_);
  size_ = 0;
}

bool PartialFile::commit() {
  if (digest_.finish() != file_.checksum) {
    restart();
    return false;
  }
  check(fsync(descriptor_) == 0 && rename(path_.c_str(), destination_.c_str()) == 0);
  return true;
}

void PartialFile::check(bool succeeded) const {
  if (!succeeded) {
    fail_to_write(path_, errno);
  }
}

}  // namespace cairn
