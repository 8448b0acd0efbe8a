#pragma once

#include <filesystem>

#include "base/open_file.h"
#include "weights/hub/pull_observer.h"

namespace cairn {

// Creates a folder and keeps other writers out of it. The system releases the lock when its
// process ends, however it ends.
class FolderLock {
 public:
  // Waits for the current holder. Throws kIo.
  FolderLock(const std::filesystem::path& folder, PullObserver& observer);

  // Ends the lock's protection, and removes the folder if nothing else is in it.
  void remove_folder() const;

 private:
  std::filesystem::path path_;
  OpenFile file_;
};

// With its parents. Throws kIo.
void make_folder(const std::filesystem::path& folder);

}  // namespace cairn
