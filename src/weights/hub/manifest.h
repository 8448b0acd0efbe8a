#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "weights/hub/file_choice.h"
#include "weights/hub/pull_observer.h"

namespace cairn {

inline constexpr const char* kManifestName = "manifest.json";

// The files of a repository's finished pulls. It stands in for the hub's listing.
struct Manifest {
  std::vector<ListedFile> files;  // The latest pull's come first.
  // What a pull without a tag chose: a GGUF's path, or a checkpoint's tag. Empty if none has.
  std::string usual;

  // Empty when the file is absent or damaged. Throws kUnsupported for a later version.
  static Manifest read(const std::filesystem::path& path, PullObserver& observer);
  // Throws kIo.
  void write(const std::filesystem::path& path) const;

  void record(const FileChoice& choice, const ModelWish& wish);
  // Not specific when no pull without a tag has finished.
  ModelWish usual_wish() const;
};

}  // namespace cairn
