#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/atomic_file.h"
#include "base/open_file.h"

namespace cairn {

struct FileFacts {
  std::size_t bytes = 0;
  std::int64_t modified = 0;  // In nanoseconds.
};

// An open folder. It reaches only the regular files directly in it, and never through a symbolic
// link. What it creates is private to this user. Any thread may call it. It throws as fail_to.
class Folder {
 public:
  // A folder that the user named, and that may therefore be a link.
  static Folder existing(const std::filesystem::path& path);
  static Folder created(const std::filesystem::path& path);

  // Creates it if need be. It must be this user's own, and is closed to others.
  Folder private_child(const std::string& name) const;

  const std::filesystem::path& path() const { return path_; }
  std::vector<std::string> names() const;
  // Nothing unless it is a regular file.
  std::optional<FileFacts> facts(const std::string& name) const;
  // Whether something other than a regular file has the name.
  bool is_taken(const std::string& name) const;

  // Throws kNotFound too.
  OpenFile open_to_read(const std::string& name) const;
  // Creates it if need be.
  OpenFile open_to_update(const std::string& name) const;
  // The folder must outlive the result.
  AtomicFile replace(const std::string& name) const;
  // Neither minds a missing file.
  void remove(const std::string& name) const;
  void touch(const std::string& name) const;

 private:
  Folder(Descriptor descriptor, std::filesystem::path path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  OpenFile open_regular(const std::string& name, bool writes) const;

  Descriptor descriptor_;
  std::filesystem::path path_;
};

// Throws kIo: it cannot `action` the path because of the errno value `error`. A lack of memory or
// descriptors, which says nothing about the file, is kOutOfMemory.
[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path, int error);

}  // namespace cairn
