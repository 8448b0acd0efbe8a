#include "weights/hub/partial_file.h"

#include <cerrno>
#include <cstdio>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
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
      digest_(start_digest(file_)),
      part_(path_, {.writes = true, .appends = true, .follows_link = false}) {
  check(part_.is_open());
  read_existing();
  std::error_code unknown;
  const auto space = std::filesystem::space(path_, unknown);
  // Some network file systems report no capacity at all.
  if (!unknown && space.capacity > 0 && space.available < file_.size - size_) {
    fail(ErrorCode::kIo, "the disk is too full: {} needs {} MiB more, but {} has {} MiB; {}",
         file_.name(), (file_.size - size_) / kMiB + 1, path_.parent_path().string(),
         space.available / kMiB, kFullDiskRemedy);
  }
}

void PartialFile::read_existing() {
  std::string piece(kMiB, '\0');
  while (piece.size() == kMiB) {
    const std::optional<std::size_t> count = part_.read(piece);
    check(count.has_value());
    piece.resize(*count);
    digest_.add(piece);
    size_ += piece.size();
  }
  if (size_ > file_.size) {
    restart();
  }
}

void PartialFile::append(std::string_view bytes) {
  digest_.add(bytes);
  size_ += bytes.size();
  check(part_.write(bytes));
}

void PartialFile::restart() {
  check(part_.resize(0));
  digest_ = start_digest(file_);
  size_ = 0;
}

bool PartialFile::commit() {
  if (digest_.finish() != file_.checksum) {
    restart();
    return false;
  }
  check(part_.flush() && std::rename(path_.c_str(), destination_.c_str()) == 0);
  return true;
}

void PartialFile::check(bool succeeded) const {
  if (!succeeded) {
    fail_to_write(path_, errno);
  }
}

}  // namespace cairn
