#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/open_file.h"

namespace cairn {

// A whole file mapped read-only. Any thread may call it.
class MappedFile {
 public:
  // Throws kNotFound or kIo.
  explicit MappedFile(std::filesystem::path path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // Whether `other` is an opening of the mapped file, which path() may no longer name.
  bool is_opened_by(const Descriptor& other) const;

  // Drops `part` of bytes() from this process's resident memory. It stays readable.
  void release(std::span<const std::byte> part) const;

  // Copies `part` of bytes() without making it resident. Throws kIo.
  void copy(std::span<const std::byte> part, std::byte* destination) const;

 private:
  std::filesystem::path path_;
  OpenFile file_;
  std::span<const std::byte> bytes_;
};

}  // namespace cairn
