#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "weights/hub/pull_observer.h"

namespace cairn {

// One checkpoint as a GGUF of one quantization, made once and kept in the cache.
struct Conversion {
  std::filesystem::path checkpoint;  // The folder to read. Its name names the GGUF.
  std::string identity;              // Changes whenever the checkpoint does.
  std::string quantization;
  std::filesystem::path store;  // The folder that holds this source's conversions.

  std::optional<std::filesystem::path> find() const;
  // Converts unless that has been done. Throws what convert_to_gguf does.
  std::filesystem::path make(PullObserver& observer) const;
};

}  // namespace cairn
