#pragma once

#include <filesystem>

#include "weights/hub/pull_observer.h"

namespace cairn {

// Creates a folder and keeps other writers out of it. The system releases the lock when its
// process ends, however it ends.
class FolderLock {
 public:
  // Waits for the current holder. Throws kIo.
  FolderLock(const std::filesystem::path& folder, PullObserver& observer);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  // Ends the lock's protection, and removes the folder if nothing else is in it.
  void remove_folder() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

// With its parents. Throws kIo.
void make_folder(const std::filesystem::path& folder);

}  // namespace cairn
