#include "weights/hub/repository.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/ascii.h"
#include "base/digest.h"
#include "base/error.h"
#include "weights/convert/convert.h"
#include "weights/hub/conversions.h"
#include "weights/hub/folder_lock.h"
#include "weights/hub/hub_client.h"
#include "weights/hub/manifest.h"
#include "weights/hub/partial_file.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

bool is_name_part(std::string_view part) {
  return !part.empty() && part.size() <= 96 && part.front() != '.' && part.front() != '-' &&
         lower_case(part).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string::npos;
}

bool is_whole(const fs::path& path, const ListedFile& file) {
  std::error_code absent;
  return fs::file_size(path, absent) == file.size && !absent;
}

// The link is relative, so that the cache can be moved or mounted elsewhere.
void link(const fs::path& blob, const fs::path& name) {
  make_folder(name.parent_path());
  std::error_code error;
  fs::remove(name, error);
  fs::create_symlink(blob.lexically_relative(name.parent_path()), name, error);
  if (error) {
    fail_to_write(name, error.value());
  }
}

}  // namespace

Repository::Repository(std::string name, PullObserver& observer)
    : name_(std::move(name)), observer_(observer) {
  const std::size_t slash = name_.find('/');
  if (slash == std::string::npos || !is_name_part(name_.substr(0, slash)) ||
      !is_name_part(name_.substr(slash + 1))) {
    fail(ErrorCode::kInvalidArgument,
         "{:?} is no repository name; write OWNER/NAME or OWNER/NAME:QUANT, as in "
         "Qwen/Qwen3-0.6B:Q8_0",
         name_);
  }
  folder_ = cache_folder() / "models" / lower_case(name_);
}

std::optional<fs::path> Repository::find_on_disk(const ModelWish& wish, bool any_will_do) const {
  const Manifest manifest = Manifest::read(folder_ / kManifestName, observer_);
  const ModelWish wanted = wish.is_specific() ? wish : manifest.usual_wish();
  if (!wanted.is_specific() && !any_will_do) {
    return std::nullopt;
  }
  // The manifest lists only what was downloaded, so the repository may have a model that it lacks.
  const std::optional<FileChoice> choice = choose_files(
      manifest.files, wanted, names_drafter(name_) ? Drafters::kLastResort : Drafters::kPassOver);
  return choice ? finish(*choice) : std::nullopt;
}

fs::path Repository::pull(const ModelWish& wish, const std::string& token) const {
  HubClient hub(hub_settings(token), name_, observer_);
  const FileChoice choice = require_files(hub.list_files(), wish, name_);
  for (const ListedFile& file : choice.files) {
    if (!is_checksum(file.checksum)) {
      fail(ErrorCode::kNotFound,
           "the hub gives no checksum for {} of {}; if the repository is gated, accept its terms "
           "on the hub and set HF_TOKEN",
           file.path, name_);
    }
  }
  const FolderLock lock(folder_, observer_);
  Manifest manifest = Manifest::read(folder_ / kManifestName, observer_);
  std::optional<fs::path> model = finish(choice);
  if (!model) {
    fetch(hub, choice);
    model = finish(choice);
  }
  if (!model) {
    fail(ErrorCode::kIo, "something changed {} during the download; try again", folder_.string());
  }
  manifest.record(choice, wish);
  manifest.write(folder_ / kManifestName);
  return *model;
}

fs::path Repository::snapshot_of(const FileChoice& choice) const {
  const fs::path snapshot = folder_ / "snapshots" / fingerprint(choice.identity());
  // The converter names a model after its folder.
  return choice.quantization.empty() ? snapshot : snapshot / fs::path(name_).filename();
}

Conversion Repository::conversion_of(const FileChoice& choice) const {
  return {snapshot_of(choice), choice.identity(), choice.quantization, folder_ / "converted"};
}

// The model, unless a file must be downloaded for it.
std::optional<fs::path> Repository::finish(const FileChoice& choice) const {
  const fs::path snapshot = snapshot_of(choice);
  const bool complete = std::ranges::all_of(
      choice.files, [&](const ListedFile& file) { return is_whole(snapshot / file.name(), file); });
  if (choice.quantization.empty()) {
    return complete ? std::optional(snapshot / choice.files.front().name()) : std::nullopt;
  }
  return complete ? conversion_of(choice).make(observer_) : conversion_of(choice).find();
}

void Repository::fetch(HubClient& hub, const FileChoice& choice) const {
  make_folder(folder_ / "blobs");
  const fs::path snapshot = snapshot_of(choice);
  for (const ListedFile& file : choice.files) {
    const fs::path blob = folder_ / "blobs" / file.checksum;
    if (!is_whole(blob, file)) {
      hub.download(file, blob);
    }
    const fs::path name = snapshot / file.name();
    if (!is_whole(name, file)) {
      link(blob, name);
    }
    if (file.path == "config.json") {
      check_convertible(name);
    }
  }
}

}  // namespace cairn
