#include "base/buffer.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

constexpr std::size_t kHugePageBytes = 2 * kMiB;

}  // namespace

Buffer::Buffer(std::size_t bytes) {
  if (bytes == 0) {
    return;
  }
  const std::size_t length = mapped_bytes(bytes);
  const std::size_t slack = length >= kHugePageBytes ? kHugePageBytes : 0;
  void* mapping =
      mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    fail(ErrorCode::kOutOfMemory,
         "the system refused {} MiB of memory; use a smaller model or context",
         divide_up(bytes, kMiB));
  }
  data_ = static_cast<std::byte*>(mapping);
  size_ = bytes;
  if (slack == 0) {
    // AddressSanitizer knows nothing of where a mapping's contents end.
    ASAN_POISON_MEMORY_REGION(data_ + bytes, length - bytes);
    return;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const std::size_t lead = round_up(address, kHugePageBytes) - address;
  if (lead > 0) {
    munmap(data_, lead);
  }
  data_ += lead;
  munmap(data_ + length, slack - lead);
#ifdef MADV_HUGEPAGE
  madvise(data_, length, MADV_HUGEPAGE);
#endif
}

Buffer::~Buffer() {
  if (data_ != nullptr) {
    ASAN_UNPOISON_MEMORY_REGION(data_ + size_, mapped_bytes(size_) - size_);
    munmap(data_, size_);
  }
}

std::size_t mapped_bytes(std::size_t bytes) {
  return round_up(bytes, static_cast<std::size_t>(getpagesize()));
}

}  // namespace cairn
