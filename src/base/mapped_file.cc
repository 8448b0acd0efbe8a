#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

std::string last_error() {
  return std::generic_category().message(errno);
}

std::span<const std::byte> map_whole(int descriptor, const std::filesystem::path& path) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    fail(ErrorCode::kIo, "{} is not a regular file; give the path of a file", path.string());
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) {
    return {};
  }
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (mapping == MAP_FAILED) {
    fail(ErrorCode::kIo, "cannot map {}: {}", path.string(), last_error());
  }
  return {static_cast<const std::byte*>(mapping), size};
}

}  // namespace

MappedFile::MappedFile(std::filesystem::path path)
    // O_NONBLOCK: opening a pipe by mistake must not hang.
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    if (errno == ENOENT) {
      fail(ErrorCode::kNotFound, "{} does not exist; check the path", path_.string());
    }
    fail(ErrorCode::kIo, "cannot open {}: {}", path_.string(), last_error());
  }
  try {
    bytes_ = map_whole(descriptor_, path_);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  }
  close(descriptor_);
}

void MappedFile::release(std::span<const std::byte> part) const {
  // A fault maps its neighbourhood too, up to a huge page, so release as widely.
  constexpr std::size_t kReach = 2 * kMiB;
  const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
  const std::size_t begin = offset / kReach * kReach;
  const std::size_t end = std::min(round_up(offset + part.size(), kReach), bytes_.size());
  madvise(const_cast<std::byte*>(bytes_.data()) + begin, end - begin, MADV_DONTNEED);
}

void MappedFile::copy(std::span<const std::byte> part, std::byte* destination) const {
  while (!part.empty()) {
    const ssize_t count = pread(descriptor_, destination, part.size(), part.data() - bytes_.data());
    if (count < 0 && errno == EINTR) {
      continue;
    }
    if (count <= 0) {
      fail(ErrorCode::kIo, "cannot read {}: {}", path_.string(),
           count == 0 ? "it shrank while in use" : last_error());
    }
    part = part.subspan(static_cast<std::size_t>(count));
    destination += count;
  }
}

}  // namespace cairn
