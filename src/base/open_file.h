#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/descriptor.h"

namespace cairn {

struct OpenMode {
  bool writes = false;  // As well as reads. A missing file is then created.
  bool must_be_new = false;
  bool appends = false;
  bool is_private = false;  // If it is created, then for this user alone.
  bool follows_link = true;
  bool waits = true;  // For the other end of a pipe.
};

// A file or pipe, or none. Callers word their own errors, so a call that fails returns false,
// nothing or a file that is not open, and leaves the cause in errno. Calls go on after a signal or
// a partial transfer. Any thread may call it.
class OpenFile {
 public:
  enum class Attempt { kLocked, kBusy, kFailed };

  OpenFile() = default;
  explicit OpenFile(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  OpenFile(const std::filesystem::path& path, const OpenMode& mode);
  OpenFile(const Descriptor& folder, const std::string& name, const OpenMode& mode);
  // A private file whose name is removed at once. The XXXXXX that ends `path` is filled in.
  static OpenFile temporary(std::string& path);

  bool is_open() const { return descriptor_.is_open(); }
  int number() const { return descriptor_.number(); }

  // Nothing unless it is a regular file.
  std::optional<std::size_t> size() const;
  // Whether `path` names this very file, and not through a link.
  bool is_at(const std::filesystem::path& path) const;

  // Both return a count of bytes, which falls short only at the end of the file.
  std::optional<std::size_t> read(std::span<char> destination) const;
  std::optional<std::size_t> read_at(std::size_t offset, std::span<char> destination) const;

  [[nodiscard]] bool write(std::string_view bytes) const;
  [[nodiscard]] bool write_at(std::size_t offset, std::string_view bytes) const;
  [[nodiscard]] bool resize(std::size_t bytes) const;
  // Waits until the disk has what was written.
  [[nodiscard]] bool flush() const;
  [[nodiscard]] bool make_private() const;

  // One opening of a file has its lock at a time, until it is closed or its process ends.
  Attempt try_lock() const;
  bool lock() const;
  void unlock() const;

 private:
  Descriptor descriptor_;
};

}  // namespace cairn
