#include "base/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

std::span<const std::byte> map_whole(const OpenFile& file, const std::filesystem::path& path) {
  const std::optional<std::size_t> size = file.size();
  if (!size) {
    fail(ErrorCode::kIo, "{} is not a regular file; give the path of a file", path.string());
  }
  if (*size == 0) {
    return {};
  }
  void* mapping = mmap(nullptr, *size, PROT_READ, MAP_SHARED, file.number(), 0);
  if (mapping == MAP_FAILED) {
    fail(ErrorCode::kIo, "cannot map {}: {}", path.string(), last_system_error());
  }
  return {static_cast<const std::byte*>(mapping), *size};
}

}  // namespace

MappedFile::MappedFile(std::filesystem::path path)
    // Opening a pipe by mistake must not hang.
    : path_(std::move(path)), file_(path_, {.waits = false}) {
  if (!file_.is_open()) {
    if (errno == ENOENT) {
      fail(ErrorCode::kNotFound, "{} does not exist; check the path", path_.string());
    }
    fail(ErrorCode::kIo, "cannot open {}: {}", path_.string(), last_system_error());
  }
  bytes_ = map_whole(file_, path_);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  }
}

bool MappedFile::is_opened_by(const Descriptor& other) const {
  struct stat own = {};
  struct stat theirs = {};
  return fstat(file_.number(), &own) == 0 && fstat(other.number(), &theirs) == 0 &&
         own.st_dev == theirs.st_dev && own.st_ino == theirs.st_ino;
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
  const auto offset = static_cast<std::size_t>(part.data() - bytes_.data());
  const auto count = file_.read_at(offset, {reinterpret_cast<char*>(destination), part.size()});
  if (count != part.size()) {
    fail(ErrorCode::kIo, "cannot read {}: {}", path_.string(),
         count ? "it shrank while in use" : last_system_error());
  }
}

}  // namespace cairn
