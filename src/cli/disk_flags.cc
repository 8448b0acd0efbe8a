#include "cli/disk_flags.h"

#include "base/signals.h"
#include "prefix/disk/disk_tier.h"
#include "prefix/disk/state_key.h"
#include "weights/hub/settings.h"

namespace cairn {
namespace {

constexpr std::size_t kUsualQuota = std::size_t{32} * 1024 * kMiB;

std::filesystem::path parse_folder(const std::string& value) {
  if (value.empty()) {
    fail(ErrorCode::kInvalidArgument, "it names no folder; give one, or leave the flag out");
  }
  return value;
}

}  // namespace

void DiskFlags::add_to(Flags& flags) {
  flags.group("Disk");
  flags.add({"--cache-dir",
             "Keep cached prompts in this folder too, across restarts (default: off; with "
             "--cache-disk, ~/.cache/cairn)",
             "LLAMA_ARG_CACHE_DIR"},
            "PATH", [this](const std::string& value) { folder_ = parse_folder(value); });
  flags.add({"--cache-disk",
             "The most that they take on disk, in MiB or with a unit; 0 for off (default: off; "
             "with --cache-dir, 32G)",
             "LLAMA_ARG_CACHE_DISK"},
            "SIZE", [this](const std::string& value) { quota_bytes_ = parse_size(value); });
  flags.add({"--slot-save-path", "The folder that /slots saves to and restores from (default: off)",
             "LLAMA_ARG_SLOT_SAVE_PATH"},
            "PATH", [this](const std::string& value) {
              slot_folder_ = Folder::existing(parse_folder(value)).path();
            });
  flags.add_switch(
      {"--slots", "on or off: answer GET /slots (default: on)", "LLAMA_ARG_ENDPOINT_SLOTS"},
      lists_slots_);
  flags.add_switch({"--no-slots", "", "LLAMA_ARG_NO_ENDPOINT_SLOTS"},
                   [this](const std::string& value) { lists_slots_ = !parse_bool(value); });
  flags.after_parsing(survive_file_size_limit);
}

std::filesystem::path DiskFlags::folder() const {
  return folder_ ? *folder_ : cache_folder();
}

const std::string& DiskFlags::key(const ModelFile& file, const Backend& backend,
                                  const CacheLayout& layout) {
  if (key_.empty()) {
    std::filesystem::path memory;
    try {
      memory = folder();
    } catch (const Error&) {
      memory.clear();  // With no home folder, each start checksums the model.
    }
    key_ = state_key(weights_digest(file, backend.program(), memory), backend.program(), layout,
                     backend.description());
  }
  return key_;
}

std::unique_ptr<StateStore> DiskFlags::make_store(const ModelFile& file, const Backend& backend,
                                                  const CacheLayout& layout) {
  if (!has_tier()) {
    return nullptr;
  }
  const DiskOptions options = {folder(), quota_bytes_.value_or(kUsualQuota)};
  return std::make_unique<DiskTier>(options, key(file, backend, layout), layout);
}

SlotOptions DiskFlags::slot_options(const ModelFile& file, const Backend& backend,
                                    const CacheLayout& layout, std::size_t context) {
  if (!slot_folder_) {
    return {lists_slots_, std::nullopt};
  }
  return {lists_slots_,
          SlotFiles{*slot_folder_,
                    {vocabulary_digest(file.metadata()), backend.program().vocabulary_size,
                     key(file, backend, layout), layout, context}}};
}

}  // namespace cairn
