#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "base/digest.h"
#include "base/open_file.h"
#include "weights/hub/listed_file.h"

namespace cairn {

// A download under way, in DESTINATION.part. What it holds survives failures and kills, for the
// next try to continue. The caller keeps other processes away. Every call throws kIo.
class PartialFile {
 public:
  // Also throws when the disk lacks room for the rest of `file`.
  PartialFile(ListedFile file, std::filesystem::path destination);

  std::size_t size() const { return size_; }
  void append(std::string_view bytes);
  void restart();

  // Moves the file to its destination if its checksum is right. Otherwise it restarts.
  [[nodiscard]] bool commit();

 private:
  void read_existing();
  void check(bool succeeded) const;

  ListedFile file_;
  std::filesystem::path destination_;
  std::filesystem::path path_;
  Digest digest_;
  OpenFile part_;
  std::size_t size_ = 0;
};

// Throws kIo for the errno value `error`, naming a full disk as such.
[[noreturn]] void fail_to_write(const std::filesystem::path& path, int error);

}  // namespace cairn
