#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/folder.h"
#include "prefix/disk/state_bytes.h"

namespace cairn {

// What a state's file holds. Its full pages have files of their own.
struct StateRecord {
  std::string_view key;
  std::string_view salt;
  const CacheLayout& layout;
  const SequenceState& state;

  std::size_t file_bytes() const;
};

// The disk tier's files, as docs/state-files.md describes them. Reading needs no lock, since files
// appear whole and never change. Failures throw what Folder and SectionReader do.
class StateFolder {
 public:
  // Creates what is missing.
  explicit StateFolder(const std::filesystem::path& cache_folder);

  const Folder& pages() const { return pages_; }
  const Folder& states() const { return states_; }

  static std::size_t page_file_bytes(const HeldPage& page);
  void write_page(const std::string& identity, const CacheLayout& layout,
                  const HeldPage& page) const;
  void read_page(const std::string& identity, const HeldPage& page) const;

  // `pages` are the identities of its full pages.
  void write_state(const std::string& name, std::span<const std::string> pages,
                   const StateRecord& record) const;
  // Fills the open pages and the recurrent memory of the record's state, if all else in it matches.
  void read_state(const std::string& name, const StateRecord& record) const;
  // The file names of a state's pages, whatever its key.
  std::vector<std::string> pages_of(const std::string& name) const;

  // The right to change the folder, which one thread of one process has at a time. The system
  // takes it back from a process that dies.
  class Lock {
   public:
    // Waits for the holder. Meanwhile it keeps calling `while_held`, which throws to give up.
    explicit Lock(const StateFolder& folder, const std::function<void()>& while_held = [] {});
    // Tells the other processes that the folder is changing, or has changed.
    void set_stamp(std::string_view stamp) const;

   private:
    std::filesystem::path path_;
    OpenFile file_;
  };
  static constexpr std::size_t kStampBytes = 32;
  // The last stamp, or nothing if there is none. It is cheap and throws no Error.
  static std::string stamp(const std::filesystem::path& cache_folder);

 private:
  Folder root_;
  Folder pages_;
  Folder states_;
};

}  // namespace cairn
