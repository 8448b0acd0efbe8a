#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "weights/hub/file_choice.h"
#include "weights/hub/pull_observer.h"

namespace cairn {

struct Conversion;
class HubClient;

// A Hugging Face repository and its copy in the cache, which several processes may share. Each
// download is stored under its checksum, so an update or a failure never harms an earlier model.
class Repository {
 public:
  // Throws kInvalidArgument unless `name` has the form OWNER/NAME.
  Repository(std::string name, PullObserver& observer);

  // The GGUF as an earlier pull left it, converted first if need be. It uses no network. A wish
  // that is not specific gets what it got before, or with `any_will_do`, the best that is here.
  std::optional<std::filesystem::path> find_on_disk(const ModelWish& wish, bool any_will_do) const;

  // The GGUF as the hub has it now, downloading only what is not on disk. Throws what HubClient,
  // require_files and convert_to_gguf do.
  std::filesystem::path pull(const ModelWish& wish, const std::string& token) const;

 private:
  std::filesystem::path snapshot_of(const FileChoice& choice) const;
  Conversion conversion_of(const FileChoice& choice) const;
  std::optional<std::filesystem::path> finish(const FileChoice& choice) const;
  void fetch(HubClient& hub, const FileChoice& choice) const;

  std::string name_;
  std::filesystem::path folder_;
  PullObserver& observer_;
};

}  // namespace cairn
