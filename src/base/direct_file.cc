#include "base/direct_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

// Direct reads take whole blocks of the device, which are no larger than this.
constexpr std::size_t kDeviceBlockBytes = 4096;

// Some file systems take the flag and refuse only the reads.
Descriptor open_direct(const std::filesystem::path& path) {
  const Buffer block(kDeviceBlockBytes);
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  const bool reads = file.is_open() && pread(file.number(), block.data(), block.size(), 0) >= 0;
  return reads ? std::move(file) : Descriptor();
}

}  // namespace

DirectFile::DirectFile(const MappedFile& mapped, Method wanted)
    : mapped_(&mapped), method_(wanted) {
  const std::filesystem::path& path = mapped.path();
  if (wanted == Method::kDirect) {
    descriptor_ = open_direct(path);
  }
  if (!descriptor_.is_open()) {
    method_ = Method::kReadAndDrop;
    descriptor_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!descriptor_.is_open()) {
      fail(ErrorCode::kIo, "cannot open {}: {}", path.string(), last_system_error());
    }
    // What was read ahead would never be dropped.
    posix_fadvise(descriptor_.number(), 0, 0, POSIX_FADV_RANDOM);
  }
  if (!mapped.is_opened_by(descriptor_)) {
    fail(ErrorCode::kIo, "{} was replaced while it was loading; start again", path.string());
  }
}

std::size_t DirectFile::staging_bytes(std::size_t bytes) {
  return round_up(bytes, kDeviceBlockBytes) + kDeviceBlockBytes;
}

const std::byte* DirectFile::read(std::span<const std::byte> part, const Buffer& staging) const {
  const auto offset = static_cast<std::size_t>(part.data() - mapped_->bytes().data());
  const std::size_t lead = offset % kDeviceBlockBytes;
  const std::size_t first = offset - lead;
  const std::size_t needed = lead + part.size();
  const std::size_t length = round_up(needed, kDeviceBlockBytes);
  ensure(length <= staging.size(), "the staging buffer holds whole blocks");
  for (std::size_t done = 0; done < needed;) {
    // A direct read ends within a block only where the file does.
    const bool has_ended = method_ == Method::kDirect && done % kDeviceBlockBytes != 0;
    const ssize_t count = has_ended ? 0
                                    : pread(descriptor_.number(), staging.data() + done,
                                            length - done, static_cast<off_t>(first + done));
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (count == 0 || errno != EINTR) {
      const std::string cause = count == 0 ? "it shrank while in use" : last_system_error();
      fail(ErrorCode::kIo, "cannot read {}: {}", mapped_->path().string(), cause);
    }
  }
  if (method_ == Method::kReadAndDrop) {
    posix_fadvise(descriptor_.number(), static_cast<off_t>(first), static_cast<off_t>(length),
                  POSIX_FADV_DONTNEED);
  }
  return staging.data() + lead;
}

}  // namespace cairn
