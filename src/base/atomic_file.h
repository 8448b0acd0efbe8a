#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace cairn {

// Writes a file that appears at its path whole or not at all. Until commit() succeeds, whatever
// was at the path stays, and destruction leaves nothing behind. Every call throws kIo.
class AtomicFile {
 public:
  // Creates the missing folders of `path`.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  // Flushes the file to the disk and moves it into place.
  void commit();

 private:
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path path_;
  std::filesystem::path staging_path_;
  int descriptor_ = -1;
  bool staged_ = false;  // Whether the file is linked at staging_path_.
};

}  // namespace cairn
