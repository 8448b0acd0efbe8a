#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/open_file.h"

namespace cairn {

// Writes a file that appears at its path whole or not at all. Until commit() succeeds, whatever
// was at the path stays, and destruction leaves nothing behind. Every call throws kIo.
class AtomicFile {
 public:
  // Creates the missing folders of `path`.
  explicit AtomicFile(std::filesystem::path path);
  // A file that only this user may read, in the open `folder`, which must stay open. The folder of
  // `path` serves only to name it in errors.
  AtomicFile(const Descriptor& folder, std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  // Flushes the file to the disk and moves it into place.
  void commit();
  // Only moves it, so a power cut may leave it damaged. For files that are checked and can be lost.
  void commit_unflushed();

  // Whether a process that was killed while it wrote may have left a file of this name.
  static bool is_staging_name(std::string_view name);

 private:
  void create(unsigned permissions);

  std::filesystem::path path_;
  int folder_;
  std::filesystem::path target_;  // Relative to folder_, as is staging_path_.
  std::filesystem::path staging_path_;
  OpenFile file_;
  bool staged_ = false;  // Whether the file is linked at staging_path_.
};

// Throws kIo for the errno value `error`, with the remedy for a file whose place the user chose.
[[noreturn]] void fail_to_save(const std::filesystem::path& path, int error);

}  // namespace cairn
