#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/flags.h"
#include "prefix/state_store.h"
#include "program/backend.h"
#include "server/slot_routes.h"
#include "weights/model_file.h"

namespace cairn {

// What `serve` keeps on disk: the cache's lower tier and slot files. Both are off until asked for.
class DiskFlags {
 public:
  // It must stay in place until the flags are parsed.
  void add_to(Flags& flags);

  bool has_tier() const { return quota_bytes_ != 0 && (folder_ || quota_bytes_); }

  // Null when the tier is off. The first of these two that needs it checksums the model.
  std::unique_ptr<StateStore> make_store(const ModelFile& file, const Backend& backend,
                                         const CacheLayout& layout);
  SlotOptions slot_options(const ModelFile& file, const Backend& backend, const CacheLayout& layout,
                           std::size_t context);

 private:
  std::filesystem::path folder() const;
  const std::string& key(const ModelFile& file, const Backend& backend, const CacheLayout& layout);

  std::optional<std::filesystem::path> folder_;
  std::optional<std::size_t> quota_bytes_;
  std::optional<std::filesystem::path> slot_folder_;
  bool lists_slots_ = true;
  std::string key_;
};

}  // namespace cairn
