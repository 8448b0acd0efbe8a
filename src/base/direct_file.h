#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/buffer.h"
#include "base/descriptor.h"
#include "base/mapped_file.h"

namespace cairn {

// Reads parts of a mapped file past the system's page cache, which would hold a second copy outside
// any budget. Any thread may call it.
class DirectFile {
 public:
  enum class Method {
    kDirect,
    kReadAndDrop,  // Through the page cache, for file systems that refuse direct reads.
  };

  // `mapped` must outlive it. Throws kIo or kOutOfMemory.
  explicit DirectFile(const MappedFile& mapped, Method wanted = Method::kDirect);

  Method method() const { return method_; }

  // The size of a `staging` buffer that holds `bytes` from any offset.
  static std::size_t staging_bytes(std::size_t bytes);
  // Reads `part` of the mapped bytes, and returns where in `staging` they lie. Throws kIo.
  const std::byte* read(std::span<const std::byte> part, const Buffer& staging) const;

 private:
  const MappedFile* mapped_;
  Method method_;
  Descriptor descriptor_;
};

}  // namespace cairn
