#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "weights/hub/pull_observer.h"

namespace cairn {

// Something that a pull left in the cache.
struct StoredModel {
  enum class Kind {
    kDownloaded,
    kConverted,
    kSafetensors,  // What conversions are made from.
    kLeftover,     // Of a download that is unfinished, or that an update replaced.
  };

  std::string source;  // OWNER/NAME in lower case, or folder-ID for a local folder's conversions.
  Kind kind;
  std::filesystem::path gguf;  // Its first part. Empty when there is none.
  std::size_t bytes;
  std::filesystem::path folder;              // Its snapshot or conversion, if it has one.
  std::vector<std::filesystem::path> blobs;  // Others of the same source may share them.
};

std::string_view name_of(StoredModel::Kind kind);

// In the order of their sources. It changes nothing. Throws kIo, or what Manifest::read does.
std::vector<StoredModel> list_stored_models(PullObserver& observer);

// Deletes what the cache has of `source`, once no pull writes to it, and returns that. A `part`
// narrows it to a kind, or to the one GGUF with that tag or name. Throws kNotFound, kIo, or
// kInvalidArgument when a tag fits several.
std::vector<StoredModel> remove_stored_models(std::string_view source, std::string_view part,
                                              PullObserver& observer);

}  // namespace cairn
